<%namespace name="foreach" file="/include/foreach.cl"/>
<% merging.allow("pair") %>
${foreach.declare()}

// target = (add ? target : 0) + the sum of `count` parts, which lie `stride` apart.
kernel void sum_parts(${foreach.parameters()}) {
    ${foreach.find_job(["target", "parts"], ["count", "stride", "add"])}
% if chunk >= group:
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
    // Work-items form a grid of ${group // chunk} parts by ${chunk} elements.
    ${merging.local_array("float", "scratch", group)}
    const int id = get_local_id(0);
    const int i = start + id % ${chunk};
    // Every load is within bounds and has no condition, so that many are in flight together.
    global const float *column = parts + min(i, end - 1);
    float total = 0;
    for (int first = id / ${chunk}; first < count; first += ${terms * group // chunk}) {
        float loaded[${terms}];
        UNROLL for (int n = 0; n < ${terms}; n++)
            loaded[n] = column[min(first + n * ${group // chunk}, count - 1) * stride];
        UNROLL for (int n = 0; n < ${terms}; n++)
            total += first + n * ${group // chunk} < count ? loaded[n] : 0.0f;
    }
    scratch[id] = total;
    SYNC;
    if (id >= ${chunk}) return;
    for (int other = id + ${chunk}; other < ${group}; other += ${chunk}) total += scratch[other];
    PUT(target, (add ? AT(target) : 0.0f) + total);
% endif
}
