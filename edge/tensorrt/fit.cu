// The GPU twin of Fit.paint: window, bilinear scaling, flips, tone table and padding.
// One thread writes one BGR pixel of the network's input.

// Where OpenCV samples for output pixel `index`: two neighbours and the weight of the second.
__device__ inline float neighbours(int index, int from, int to, int* first, int* second) {
    float position = fmaxf((index + 0.5f) * from / to - 0.5f, 0.0f);
    *first = min((int)position, from - 1);
    *second = min(*first + 1, from - 1);
    return position - *first;
}

extern "C" __global__ void fit(
    const unsigned char* frame, const unsigned char* tones, unsigned char* input,
    int frame_width, int channels, int left, int top, int width, int height,
    int first_column, int first_row, int columns, int rows,
    int input_width, int input_height, int mirror, int flip, int padding) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= input_width || y >= input_height) return;
    unsigned char* pixel = input + (y * input_width + x) * 3;
    x -= first_column;
    y -= first_row;
    if (x < 0 || y < 0 || x >= columns || y >= rows) {
        pixel[0] = pixel[1] = pixel[2] = padding;
        return;
    }
    int x0, x1, y0, y1;
    float across = neighbours(mirror ? columns - 1 - x : x, width, columns, &x0, &x1);
    float down = neighbours(flip ? rows - 1 - y : y, height, rows, &y0, &y1);
    const unsigned char* upper = frame + ((size_t)(top + y0) * frame_width + left) * channels;
    const unsigned char* lower = frame + ((size_t)(top + y1) * frame_width + left) * channels;
    for (int c = 0; c < 3; ++c) {
        float above = upper[x0 * channels + c] * (1 - across) + upper[x1 * channels + c] * across;
        float below = lower[x0 * channels + c] * (1 - across) + lower[x1 * channels + c] * across;
        int value = (int)(above * (1 - down) + below * down + 0.5f);
        pixel[c] = tones ? tones[value * 3 + c] : value;
    }
}
