// The optimisers, on all the parameters laid end to end. Each step also clears the gradient.

__global__ void sgd_step(int threads, real* values, real* grads, real* velocity,
                         real rate, real momentum) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  velocity[i] = momentum * velocity[i] + grads[i];
  values[i] -= rate * velocity[i];
  grads[i] = 0;
}

// Each average moves by `pace`, 1 − β, and is too small by the factor `bias`, 1 − βᵗ.
__global__ void adam_step(int threads, real* values, real* grads, real* mean, real* square,
                          real rate, real pace1, real pace2, real bias1, real bias2, real eps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  mean[i] += pace1 * (grads[i] - mean[i]);
  square[i] += pace2 * (grads[i] * grads[i] - square[i]);
  values[i] -= rate * (mean[i] / bias1) / (sqrt(square[i] / bias2) + eps);
  grads[i] = 0;
}

// Clipping each tensor by itself. Tensor t runs from starts[t] to starts[t + 1], and has `strips`
// threads, each of which takes every strips-th value.
__global__ void sum_squares(int threads, const real* grads, const int* starts, real* sums,
                            int strips) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int tensor = i / strips, end = starts[tensor + 1];
  real sum = 0;
#pragma unroll 8
  for (int j = starts[tensor] + i % strips; j < end; j += strips) sum += grads[j] * grads[j];
  sums[i] = sum;
}

__global__ void clip_tensors(int threads, real* grads, const int* starts, const real* squares,
                             int strips, real limit) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int tensor = i / strips, end = starts[tensor + 1];
  real length = sqrt(squares[tensor]);
  if (length <= limit) return;
#pragma unroll 8
  for (int j = starts[tensor] + i % strips; j < end; j += strips) grads[j] *= limit / length;
}
