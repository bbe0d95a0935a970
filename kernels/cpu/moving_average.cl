<%namespace name="real" file="/include/real.cl"/>
<%namespace name="windows" file="/cpu/windows.cl"/>
## Average pooling with a step of one, from x[rows][length] to y[rows][windows], with the windows
## along the lanes. Its gradient is a moving average too.
${real.declare(16)}
${windows.declare()}

kernel void moving_average(global float *y, global const float *x, int rows, int per_group,
                           int length, int windows, int size, int padding) {
    const int first_row = get_group_id(0) * per_group;
    for (int row = first_row; row < min(rows, first_row + per_group); row++)
        for (int first = 0; first < windows; first += LANES) {
            global const float *line = x + row * length;
            const int start = first - padding;
            real total = 0;
            if (start >= 0 && start + size - 1 + LANES <= length)
                for (int at = start; at < start + size; at++) total += load(line + at, LANES);
            else
                for (int at = start; at < start + size; at++)
                    total += load_padded(line, at, length);
            store(total / (float)size, y + row * windows + first, windows - first);
        }
}
