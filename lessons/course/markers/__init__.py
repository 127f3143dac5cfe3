"""One module of markers for each lesson. Reading them may spoil the exercises."""
