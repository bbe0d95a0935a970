<%namespace name="foreach" file="/include/foreach.cl"/>
<% merging.allow("pair") %>
${foreach.declare()}

// target = (add ? target : 0) + the sum of `count` parts, which lie `stride` apart.
kernel void sum_parts(${foreach.parameters()}) {
    ${foreach.find_job(["target", "parts"], ["count", "stride", "add", "width"], "width")}
% if cpu:
    // Part after part, as they lie in memory. Two levels keep long sums accurate.
    for (int block = 0; block == 0 || block < count; block += 256) {
        real subtotals[${flat_chunk} / LANES];
        for (int v = 0; v < DIVIDE_UP(end - start, LANES); v++) subtotals[v] = 0;
        for (int part = block; part < min(block + 256, count); part++)
            EACH subtotals[(uint)(i - start) / LANES] += AT(parts + part * stride);
        EACH PUT(target, (add || block ? AT(target) : 0.0f) + subtotals[(i - start) / LANES]);
    }
% elif not shares_parts:
    EACH {
        real total = add ? AT(target) : 0.0f;
        // Two levels keep long sums accurate.
        for (int block = 0; block < count; block += 256) {
            real subtotal = 0;
            for (int part = block; part < min(block + 256, count); part++)
                subtotal += AT(parts + part * stride);
            total += subtotal;
        }
        PUT(target, total);
    }
% else:
    // Work-items form a grid of `lanes` parts by `width` elements, both powers of two.
    ${merging.local_array("float", "scratch", group)}
    const int id = get_local_id(0);
    const int shift = 31 - clz(width);
    const int lanes = ${group} >> shift;
    const int i = start + (id & (width - 1));
    global const float *column = parts + min(i, end - 1);
    float total = 0;
    for (int first = id >> shift; first < count; first += ${terms} * lanes) {
        float loaded[${terms}];  // all are on their way before the first is needed
        UNROLL for (int n = 0; n < ${terms}; n++)
            loaded[n] = column[min(first + n * lanes, count - 1) * stride];
        UNROLL for (int n = 0; n < ${terms}; n++)
            total += first + n * lanes < count ? loaded[n] : 0.0f;
    }
    scratch[id] = total;
    SYNC;
    if (id >= width) return;
    for (int other = id + width; other < ${group}; other += width) total += scratch[other];
    PUT(target, (add ? AT(target) : 0.0f) + total);
% endif
}
