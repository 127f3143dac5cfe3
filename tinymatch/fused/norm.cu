// Batch norm, FiLM, a skip connection and the activation, for z of shape (rows, channels):
//
//     x_hat = (z − mean) / sigma
//     u     = gain · x_hat + offset + skip      gain   = film_gamma · gamma
//     y     = activation(u)                     offset = film_gamma · beta + film_beta
//
// The rows are shared evenly among the tasks, in order. A null FiLM or skip is left out.
// A sum over rows takes two launches: many threads each sum a strip (every strips-th row), and then
// a thread for each channel adds up the strips.

enum { LINEAR, RELU, SWISH };
enum { MEAN, INVERSE_SIGMA, GAIN, OFFSET };  // the last axis of `table`, (tasks, channels, 4)

__device__ real standardised(real z, const real* entry) {
  return (z - entry[MEAN]) * entry[INVERSE_SIGMA];
}

// sums is (strips, channels, 2): of z and z², measured from the first row. Measured from 0, a large
// mean would leave only rounding in mean(z²) − mean(z)².
__global__ void sum_moments(int threads, const real* z, real* sums,
                            int rows, int strips, int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, strip = i / channels;
  real sum = 0, squares = 0;
#pragma unroll 8  // so that eight loads are on their way at once
  for (int row = strip; row < rows; row += strips) {
    real deviation = z[row * channels + channel] - z[channel];
    sum += deviation;
    squares += deviation * deviation;
  }
  sums[2 * i] = sum;
  sums[2 * i + 1] = squares;
}

// A thread for each channel. Without sums, the running statistics are used and stay as they are.
__global__ void fill_table(int channels, const real* z, const real* sums,
                           real* running_mean, real* running_variance,
                           const real* gamma, const real* beta,
                           const real* film_gamma, const real* film_beta, real* table,
                           int rows, int strips, int tasks, real momentum, real eps) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= channels) return;
  real mean = running_mean[i], variance = running_variance[i];
  if (sums) {
    real sum = 0, squares = 0;
#pragma unroll 8
    for (int strip = 0; strip < strips; strip++) {
      sum += sums[2 * (strip * channels + i)];
      squares += sums[2 * (strip * channels + i) + 1];
    }
    mean = z[i] + sum / rows;
    variance = squares / rows - (sum / rows) * (sum / rows);
    if (variance < 0) variance = 0;  // by rounding
    real unbiased = rows > 1 ? variance * rows / (rows - 1) : variance;
    running_mean[i] += momentum * (mean - running_mean[i]);
    running_variance[i] += momentum * (unbiased - running_variance[i]);
  }
  for (int j = i; j < tasks * channels; j += channels) {  // this channel, in each task
    real* entry = table + 4 * j;
    entry[MEAN] = mean;
    entry[INVERSE_SIGMA] = 1 / sqrt(variance + eps);
    entry[GAIN] = film_gamma ? film_gamma[j] * gamma[i] : gamma[i];
    entry[OFFSET] = film_gamma ? film_gamma[j] * beta[i] + film_beta[j] : beta[i];
  }
}

// A thread for every value of z.
__global__ void normalise(int threads, const real* z, const real* table, const real* skip, real* y,
                          int rows_a_task, int channels, int activation) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, task = i / channels / rows_a_task;
  const real* entry = table + 4 * (task * channels + channel);
  real u = entry[GAIN] * standardised(z[i], entry) + entry[OFFSET] + (skip ? skip[i] : 0);
  if (activation == RELU && u < 0) u = 0;
  if (activation == SWISH) u *= sigmoid(u);
  y[i] = u;
}

// du = dy · activation′(u), where u is worked out again, which is cheaper than keeping it.
// sums is (tasks, strips, channels, 2): of du and du · x_hat, the gradients of offset and gain.
// __restrict__ promises that du overlaps no other array, so loads need not wait for its stores.
__global__ void activation_backward(int threads, const real* z, const real* table, const real* skip,
                                    const real* dy, real* __restrict__ du, real* sums,
                                    int rows_a_task, int strips, int channels, int activation) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, strip = i / channels % strips, task = i / channels / strips;
  const real* entry = table + 4 * (task * channels + channel);
  real doffset = 0, dgain = 0;
#pragma unroll 4
  for (int row = strip; row < rows_a_task; row += strips) {
    int j = (task * rows_a_task + row) * channels + channel;
    real x_hat = standardised(z[j], entry);
    real u = entry[GAIN] * x_hat + entry[OFFSET] + (skip ? skip[j] : 0);
    real slope = 1;
    if (activation == RELU) slope = u > 0;
    if (activation == SWISH) slope = sigmoid(u) * (1 + u * (1 - sigmoid(u)));
    real gradient = dy[j] * slope;
    du[j] = gradient;
    doffset += gradient;
    dgain += gradient * x_hat;
  }
  sums[2 * i] = doffset;
  sums[2 * i + 1] = dgain;
}

// A thread for each channel takes those gradients back to batch norm's and FiLM's parameters.
// totals is (channels, 2): the sums over all rows of dx_hat and dx_hat · x_hat.
__global__ void table_backward(int channels, const real* sums, const real* gamma, const real* beta,
                               const real* film_gamma, real* dgamma, real* dbeta,
                               real* dfilm_gamma, real* dfilm_beta, real* totals,
                               int strips, int tasks) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= channels) return;
  real to_beta = 0, to_gamma = 0;
  for (int task = 0; task < tasks; task++) {
    real doffset = 0, dgain = 0;
#pragma unroll 8
    for (int strip = task * strips; strip < (task + 1) * strips; strip++) {
      doffset += sums[2 * (strip * channels + i)];
      dgain += sums[2 * (strip * channels + i) + 1];
    }
    int j = task * channels + i;
    to_beta += film_gamma ? film_gamma[j] * doffset : doffset;
    to_gamma += film_gamma ? film_gamma[j] * dgain : dgain;
    if (film_gamma) {
      dfilm_gamma[j] += gamma[i] * dgain + beta[i] * doffset;
      dfilm_beta[j] += doffset;
    }
  }
  dbeta[i] += to_beta;
  dgamma[i] += to_gamma;
  totals[2 * i] = gamma[i] * to_beta;
  totals[2 * i + 1] = gamma[i] * to_gamma;
}

// dz = (dx_hat − mean(dx_hat) − x_hat · mean(dx_hat · x_hat)) / sigma, as in layers/batchnorm.py.
// `share` is 1 / rows, or 0 if the statistics were the running ones, which z did not move.
__global__ void normalise_backward(int threads, const real* z, const real* table, const real* du,
                                   const real* totals, real* dz,
                                   int rows_a_task, int channels, real share) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, task = i / channels / rows_a_task;
  const real* entry = table + 4 * (task * channels + channel);
  real moved = totals[2 * channel] + standardised(z[i], entry) * totals[2 * channel + 1];
  dz[i] = (entry[GAIN] * du[i] - share * moved) * entry[INVERSE_SIGMA];
}
