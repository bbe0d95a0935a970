<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<% merging.allow("persistent") %>
${real.declare(16 if cpu else 1)}
${teams.declare()}

// Starts a step of generation. A work-group takes one path: it counts the step, files the token just sampled, and makes
// the predictor's input from it. Each path has its own counter, since work-groups cannot share one without a race.
kernel void advance(global float *x,            // [paths][width], for all series' paths
                    global float *inputs,       // [paths][horizon][width], the same for sliding windows; may be null
                    global int *tokens,         // [2][paths][horizon]
                    global int *steps,          // [paths]
                    global const int *latest,   // [2][paths]
                    global const float *table,  // s1's rows, then s2's from s2_row on
                    global const float *times,  // [series][horizon][width]
                    int s2_row, int paths, int paths_per_series, int horizon, int width) {
    const int path = get_group_id(0), step = steps[path] + 1, s1 = latest[path], s2 = latest[paths + path];
    times += (path / paths_per_series * horizon + step) * width;
    SPREAD(vector, DIVIDE_UP(width, LANES)) {
        const int i = vector * LANES, count = width - i;
        const real token = load(table + s1 * width + i, count) + load(table + (s2_row + s2) * width + i, count);
        store(token + load(times + i, count), x + path * width + i, count);
        if (inputs) store(token + load(times + i, count), inputs + (path * horizon + step) * width + i, count);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        steps[path] = step;
        tokens[path * horizon + step] = s1, tokens[(paths + path) * horizon + step] = s2;
    }
}
