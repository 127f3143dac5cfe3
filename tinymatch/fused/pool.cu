// 2×2 max-pooling, from (n, height, width, channels) to (n, rows, columns, channels).

// A thread for every value of y. It notes which corner won, from 0 to 3.
__global__ void max_pool(int threads, const real* x, real* y, unsigned char* winner,
                         int height, int width, int rows, int columns, int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, window = i / channels;
  int left = window % columns * 2, top = window / columns % rows * 2, n = window / columns / rows;
  real largest = 0;
  int best = 0;
  for (int k = 0; k < 4; k++) {
    int row = top + k / 2, column = left + k % 2;
    if (row >= height || column >= width) continue;  // an odd last row, pooled by itself
    real value = x[((n * height + row) * width + column) * channels + channel];
    if (k == 0 || value > largest || isnan(value)) {  // in a tie, the first; a NaN is passed on
      largest = value;
      best = k;
    }
  }
  y[i] = largest;
  winner[i] = best;
}

// A thread for every value of x, which asks whether it won its window.
__global__ void max_pool_backward(int threads, const real* dy, const unsigned char* winner,
                                  real* dx, int height, int width, int rows, int columns,
                                  int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, pixel = i / channels;
  int column = pixel % width, row = pixel / width % height, n = pixel / width / height;
  bool pooled = row / 2 < rows && column / 2 < columns;  // or else an odd last row, dropped
  int j = ((n * rows + row / 2) * columns + column / 2) * channels + channel;
  dx[i] = pooled && winner[j] == row % 2 * 2 + column % 2 ? dy[j] : 0;
}
