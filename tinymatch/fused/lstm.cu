// All of an LSTM's step but its product, with a thread for every value of the memory c, (n, d).
// Each row of `gates`, (n, 4d), holds the input, forget and output gates and the candidate g.

// On entry `gates` holds x W_x + b, and from_h is h W_h.
__global__ void lstm_step(int threads, real* gates, const real* from_h, const real* c,
                          real* c_next, real* h_next, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int j = i / d * 4 * d + i % d;  // this value's input gate; the others follow, d apart
  real input = sigmoid(gates[j] + from_h[j]);
  real forget = sigmoid(gates[j + d] + from_h[j + d]);
  real output = sigmoid(gates[j + 2 * d] + from_h[j + 2 * d]);
  real g = tanh(gates[j + 3 * d] + from_h[j + 3 * d]);
  gates[j] = input;
  gates[j + d] = forget;
  gates[j + 2 * d] = output;
  gates[j + 3 * d] = g;
  c_next[i] = forget * c[i] + input * g;
  h_next[i] = output * tanh(c_next[i]);
}

// h_next went to the output (dy) and to the next step (dh). dc goes from c_next's gradient to c's.
__global__ void lstm_step_backward(int threads, const real* gates, const real* c,
                                   const real* c_next, const real* dy, const real* dh,
                                   real* dc, real* dz, int d) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int j = i / d * 4 * d + i % d;
  real input = gates[j], forget = gates[j + d], output = gates[j + 2 * d], g = gates[j + 3 * d];
  real shown = tanh(c_next[i]), dh_next = dy[i] + dh[i];
  real dc_next = dc[i] + dh_next * output * (1 - shown * shown);
  dz[j] = dc_next * g * input * (1 - input);
  dz[j + d] = dc_next * c[i] * forget * (1 - forget);
  dz[j + 2 * d] = dh_next * shown * output * (1 - output);
  dz[j + 3 * d] = dc_next * input * (1 - g * g);
  dc[i] = dc_next * forget;
}
