<%namespace name="real" file="/include/real.cl"/>
<%namespace name="windows" file="/cpu/windows.cl"/>
## generic/pooling.cl's maxima for windows at a short step. Lanes are neighbouring windows, which
## spares a CPU a mispredicted branch for each element.
${real.declare(16)}
${windows.declare()}

kernel void max_pool(global float *y, global int *winners, global const float *x, int rows,
                     int per_group, int length, int windows, int size, int step, int padding) {
    const int first_row = get_group_id(0) * per_group;
    for (int row = first_row; row < min(rows, first_row + per_group); row++)
        for (int window = 0; window < windows; window += LANES) {
            const int start = window * step - padding;
            whole winner = max(start + LANE_INDEX * step, 0);
            real result = -INFINITY;
            for (int tap = 0; tap < size; tap++) {
                const whole at = start + tap + LANE_INDEX * step;
                const real next = load_window(x + row * length, start + tap, step, 1, length);
                const whole wins = (at >= 0) & (at < length) & ((next > result) | (next != next));
                result = wins ? next : result;
                winner = wins ? at : winner;
            }
            store(result, y + row * windows + window, windows - window);
            for (int lane = 0; lane < min(LANES, windows - window); lane++)
                winners[row * windows + window + lane] = ((const int *)&winner)[lane];
        }
}
