// Gather a batch from the uint8 table, flip, shift and warp it, with a thread for every value.
// The textbook makes each of those images in turn. Here a thread traces its own pixel back through
// all of them to the table. row_starts, columns and maps are those of data_tools' Distortions.

__global__ void load_images(int threads, const unsigned char* items, const long long* chosen,
                            const long long* row_starts, const long long* columns,
                            const double* maps, real* images,
                            int count, int height, int width, int channels) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= threads) return;
  int channel = i % channels, pixel = i / channels;
  int column = pixel % width, row = pixel / width % height, n = pixel / width / height;
  long long index = (chosen[n] % count + count) % count;  // it wraps round, as in CuPy's take
  const unsigned char* item = items + index * height * width * channels;

  real x = column, y = row;
  if (maps) {  // the place that the warp reads, counted from 0
    const double* map = maps + 6 * n;
    x = (real)map[0] * column + (real)map[1] * row + (real)map[2] - 1;
    y = (real)map[3] * column + (real)map[4] * row + (real)map[5] - 1;
  }
  int left = floor(x), top = floor(y);
  real sum = 0;
  for (int k = 0; k < 4; k++) {  // blend the four pixels around that place
    int r = top + k / 2, c = left + k % 2;
    if (!within(r, height) || !within(c, width)) continue;  // the warp sees zeros beyond the edge
    int source = r * width + c;
    if (columns) source = row_starts[n * height + r] + columns[n * width + c] - n * height * width;
    sum += (1 - fabs(y - r)) * (1 - fabs(x - c)) * item[source * channels + channel];
  }
  images[i] = sum / 255;
}
