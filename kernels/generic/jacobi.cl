<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## One-sided Jacobi, in place: rotate pairs of rows until all are orthogonal. Each matrix is
## [rows][width], of which the first `columns` count and the rest undergo the same rotations. Zeros
## pad both parts to whole vectors.
##
## The rows are cut into `blocks` of `block_rows`, which meet in pairs, a work-group for each. A
## launch is one `stage` of that tournament, or, with two blocks, all the sweeps.
${real.declare(lanes)}
${teams.declare()}
#define WRAP(i, count) ((i) < (count) ? (i) : (i) - (count))

// Who meets whom in a tournament of an even number of seats. The last stays; the others circle.
INLINE int2 match(int seats, int round, int pair) {
    const int circle = seats - 1;
    const int one = WRAP(round + pair, circle);
    const int other = pair ? WRAP(round + circle - pair, circle) : circle;
    return (int2)(min(one, other), max(one, other));
}

// Of the angle that makes two rows orthogonal, or zero if they are.
INLINE float sine_for(global const real *x, global const real *y, int columns,
                      local float *scratch) {
    real xx = 0;
    real yy = 0;
    real xy = 0;
    #pragma unroll 4
    for (int i = get_local_id(0) % ${team}; i < DIVIDE_UP(columns, LANES); i += ${team}) {
        xx += x[i] * x[i];
        yy += y[i] * y[i];
        xy += x[i] * y[i];
    }
    const float x_square = team_sum(lane_sum(xx), ${team}, scratch);
    const float y_square = team_sum(lane_sum(yy), ${team}, scratch);
    const float overlap = team_sum(lane_sum(xy), ${team}, scratch);
    const float tolerance = FLT_EPSILON * sqrt((float)columns) / 2;
    // A row that is mere rounding, beside a matrix scaled to one, need not converge.
    const bool turns = fabs(overlap) > tolerance * sqrt(x_square) * sqrt(y_square)
                    && min(x_square, y_square) > 1e-24f;
    const float cotangent = (y_square - x_square) / (2 * overlap);
    const float tangent =
        copysign(1.0f, cotangent) / (fabs(cotangent) + sqrt(1 + cotangent * cotangent));
    return turns ? tangent / sqrt(1 + tangent * tangent) : 0;
}

// A rotation as three shears, which keeps lengths better than one by a rounded cosine.
INLINE void turn(global real *x, global real *y, int width, float sine) {
    const float half_tangent = sine / (1 + sqrt(1 - sine * sine));
    #pragma unroll 4
    for (int i = get_local_id(0) % ${team}; i < width / LANES; i += ${team}) {
        const real sheared = x[i] - half_tangent * y[i];
        y[i] += sine * sheared;
        x[i] = sheared - half_tangent * y[i];
    }
}

// `turned` is [sweeps][matrices], zero at first: whether that sweep rotated anything.
kernel void jacobi(global float *matrices, global long *turned, int rows, int columns, int width,
                   int blocks, int block_rows, int stage, int first_sweep, int sweeps) {
    local float scratch[${group}];
    const int count = get_num_groups(0) / (blocks / 2);
    const int number = get_group_id(0) / (blocks / 2);
    const int2 tops = match(blocks, stage, get_group_id(0) % (blocks / 2)) * block_rows;
    global float *matrix = matrices + number * rows * width;
    // The first stage also pairs the rows within each block.
    const int rounds = stage ? block_rows : 2 * block_rows - 1;
    float rotated = first_sweep ? turned[(first_sweep - 1) * count + number] : 1;
    for (int sweep = 0; sweep < sweeps && rotated > 0; sweep++) {
        rotated = 0;
        for (int round = 0; round < rounds; round++) {
            for (int first = 0; first < block_rows; first += ${group // team}) {
                const int pair = first + get_local_id(0) / ${team};
                const int2 seats = stage
                    ? (int2)(pair, block_rows + WRAP(pair + round, block_rows))
                    : match(2 * block_rows, round, pair);
                const int2 own = seats + (seats < block_rows ? tops.x : tops.y - block_rows);
                const bool is_idle = pair >= block_rows || own.y >= rows;
                global real *x = (global real *)(matrix + (is_idle ? 0 : own.x) * width);
                global real *y = (global real *)(matrix + (is_idle ? 0 : own.y) * width);
                const float sine = sine_for(x, y, is_idle ? 0 : columns, scratch);
                rotated += sine != 0;
                turn(x, y, sine != 0 ? width : 0, sine);
            }
            SYNC_GLOBAL;
        }
        rotated = team_max(rotated, ${group}, scratch);
    }
    if (turned && rotated > 0 && get_local_id(0) == 0) turned[first_sweep * count + number] = 1;
}
