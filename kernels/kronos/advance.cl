<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<% merging.allow("persistent") %>
${real.declare(16 if cpu else 1)}
${teams.declare()}

// Starts a step of generation. A work-group takes one path: it counts the step, files the token
// just sampled, and makes the predictor's input from it. Each path has its own counter, since
// work-groups cannot share one without a race.
kernel void advance(global float *x,               // [paths][width], for all series' paths
                    global float *inputs,          // [paths][horizon][width], to slide; or null
                    global int *tokens,            // [2][paths][horizon]
                    global int *steps,             // [paths]
                    global const int *latest,      // [2][paths]
                    global const float *rows,      // embedded tokens, or their table
                    global const float *times,     // [series][horizon][width]
                    int s2_row, int paths, int paths_per_series, int horizon, int width) {
    const int path = get_group_id(0);
    const int step = steps[path] + 1;
    const int s1 = latest[path];
    const int s2 = latest[paths + path];
    times += (path / paths_per_series * horizon + step) * width;
    SPREAD(vector, DIVIDE_UP(width, LANES)) {
        const int i = vector * LANES;
        const int count = width - i;
% if from_table:
        // s1's rows, then s2's from s2_row on.
        real token = load(rows + s1 * width + i, count);
        token += load(rows + (s2_row + s2) * width + i, count);
% else:
        real token = load(rows + path * width + i, count);
% endif
        token += load(times + i, count);
        store(token, x + path * width + i, count);
        if (inputs) store(token, inputs + (path * horizon + step) * width + i, count);
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        steps[path] = step;
        tokens[path * horizon + step] = s1;
        tokens[(paths + path) * horizon + step] = s2;
    }
}
