"""The course. README.md is the syllabus; `python -m lessons.build` makes the notebooks."""
