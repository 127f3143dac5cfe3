// What every page does: light or dark, equations, and the contents. It runs before the first paint.

const root = document.documentElement;
try {
  root.style.colorScheme = localStorage.getItem("tinymatch-shade") ?? "";
} catch {} // storage may be switched off

addEventListener("DOMContentLoaded", () => {
  document.getElementById("shade").onclick = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
    root.style.colorScheme = chosen === system ? "" : chosen;
    localStorage.setItem("tinymatch-shade", root.style.colorScheme);
  };

  for (const equation of document.querySelectorAll(".math")) {
    const displayMode = equation.classList.contains("display");
    katex.render(equation.textContent, equation, { displayMode, throwOnError: false, strict: false });
  }

  const contents = document.querySelector(".contents details");
  if (contents) {
    const wide = matchMedia("(min-width: 62rem)");
    (wide.onchange = () => (contents.open = wide.matches))();
  }
});
