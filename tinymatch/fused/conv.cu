// im2col for a 3×3 convolution, and its backward pass. Each has a thread for every value of x.
// x is (n, height, width, channels), and patches is (n · height · width, 9, channels).

__global__ void im2col(int threads, const real* x, real* patches,
                       int height, int width, int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, pixel = i / channels;
  int column = pixel % width, row = pixel / width % height;
  for (int k = 0; k < 9; k++) {
    int down = k / 3 - 1, right = k % 3 - 1;  // where this pixel's k-th neighbour is
    bool inside = within(row + down, height) && within(column + right, width);
    int neighbour = pixel + down * width + right;
    patches[(pixel * 9 + k) * channels + channel] = inside ? x[neighbour * channels + channel] : 0;
  }
}

// The textbook adds each patch back to its pixels. Threads that did so would collide, so here each
// pixel collects from the nine patches that it was copied into.
__global__ void im2col_backward(int threads, const real* dpatches, real* dx,
                                int height, int width, int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, pixel = i / channels;
  int column = pixel % width, row = pixel / width % height;
  real sum = 0;
  for (int k = 0; k < 9; k++) {
    int down = k / 3 - 1, right = k % 3 - 1;
    int owner = pixel - down * width - right;  // the pixel whose k-th neighbour this is
    if (within(row - down, height) && within(column - right, width))
      sum += dpatches[(owner * 9 + k) * channels + channel];
  }
  dx[i] = sum;
}
