<%namespace name="foreach" file="/include/foreach.cl"/>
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
    local float scratch[${group}];
    const int id = get_local_id(0);
    const int i = start + id % ${chunk};
    float total = 0;
    #pragma unroll 8
    for (int part = id / ${chunk}; part < count; part += ${group // chunk})
        total += AT(parts + part * stride);
    scratch[id] = total;
    SYNC;
    if (id >= ${chunk}) return;
    for (int other = id + ${chunk}; other < ${group}; other += ${chunk}) total += scratch[other];
    PUT(target, (add ? AT(target) : 0.0f) + total);
% endif
}
