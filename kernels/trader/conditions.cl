// Scores the conditions that could be added to a chart rule (learning/rule_search.py).
//
// A condition is (a - b) > threshold * (c - d), where a to d are summaries of the latest bars. With
// it the rule is v = weight * condition - mirror weight * condition in the mirror image. The weights
// are the rule so far, times the residual. One work-item tries eight thresholds of one measure on a
// share of the rows, and leaves the sums from which the t-statistics of all shapes follow.

#define SUMMARIES 4

float8 where_above(float weight, float8 thresholds, global const float *row, const int *places) {
    if (weight == 0) // as on one side of most bars
        return 0;
    const float difference = row[places[0]] - row[places[1]];
    const float unit = fmax(row[places[2]] - row[places[3]], ${min_unit}f);
    return select((float8)0, (float8)weight, isgreater((float8)difference, thresholds * unit));
}

kernel void score_conditions(
    global const float *summaries,  // [kinds, bars]
    global const int *places,       // [measures, 2, SUMMARIES]: kind * bars - lag, mirror second
    global const float *thresholds, // [measures, 8]
    global const int *rows,         // [count], the bars on which a weight is not 0
    global const float *weights,    // [count, 2]
    global float *sums,             // [measures, splits, 3, 8]: of v, v * v and v * the rule so far
    int measures, int splits, int count) {
    const int item = get_global_id(0);
    if (item >= measures * splits)
        return;
    const int measure = item % measures;
    const int split = item / measures;
    int own[2 * SUMMARIES];
    for (int i = 0; i < 2 * SUMMARIES; i++)
        own[i] = places[measure * 2 * SUMMARIES + i];
    const float8 levels = vload8(measure, thresholds);

    float8 total = 0;
    float8 squares = 0;
    float8 overlap = 0;
    const int share = (count + splits - 1) / splits;
    for (int i = split * share; i < min((split + 1) * share, count); i++) {
        global const float *row = summaries + rows[i];
        const float2 weight = vload2(i, weights);
        const float8 value = where_above(weight.x, levels, row, own) -
                             where_above(weight.y, levels, row, own + SUMMARIES);
        total += value;
        squares += value * value;
        overlap += value * (weight.x - weight.y);
    }
    const int first = (measure * splits + split) * 3;
    vstore8(total, first, sums);
    vstore8(squares, first + 1, sums);
    vstore8(overlap, first + 2, sums);
}
