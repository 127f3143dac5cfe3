// What the other files share. `real` is float or double: launch.py compiles the text once for each.
//
// Every kernel begins by finding its thread's number, i. Threads come in whole blocks, so the last
// few have nothing to do. No thread reads what another of the same launch writes. So sums have a
// fixed order, a run repeats to the bit, and a CPU can check the text by running threads in a loop.

__device__ bool within(int index, int size) { return 0 <= index && index < size; }

__device__ real sigmoid(real x) { return 1 / (1 + exp(-x)); }
