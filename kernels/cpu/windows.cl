## Vectors from a row that has zeros beyond both ends.

<%def name="declare()">
// Lane i gets row[first + i], or zero where that is outside the row.
INLINE real load_padded(global const float *row, int first, int length) {
    if (first >= 0) return load(row + first, length - first);
    if (first <= -LANES) return 0;
#if defined(__AVX2__) && !defined(WIDE_REGISTERS)
    const float8 *halves = (const float8 *)(size_t)(row + first);
    const whole mask = (first + LANE_INDEX >= 0) & (first + LANE_INDEX < length);
    return (real)(__builtin_ia32_maskloadps256(halves, mask.lo),
                  __builtin_ia32_maskloadps256(halves + 1, mask.hi));
#else
    const real padded[2] = {0, load(row, length)};
    return *(const unaligned_real *)((const float *)padded + LANES + first);
#endif
}

// Likewise row[(first + i * step) * time_stride].
INLINE real load_window(global const float *row, int first, int step, int time_stride, int length) {
    if (step == 1 && time_stride == 1) return load_padded(row, first, length);
    if (step == 2 && time_stride == 1)
        return (real)(load_padded(row, first, length).even,
                      load_padded(row, first + LANES, length).even);
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const uint at = first + lane * step;
        lanes[lane] = at < length ? row[at * time_stride] : 0.0f;
    }
    return vload16(0, lanes);
}
</%def>
