<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Row operations on small matrices, in place. A work-group takes one, of [rows][width]. Each is a
## matrix of `columns` columns with more beside it, which undergo the same operations.
${real.declare(lanes)}
${teams.declare()}
${faults.declare()}
#define SYNC_ALL ${"barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)" if group > 1 else ""}

% if name == "jacobi":
// One-sided Jacobi: rotate pairs of rows until all are orthogonal. A round pairs all rows, as in a
// tournament, and a team takes a pair.
kernel void jacobi(global float *matrices, int rows, int columns, int width, int max_sweeps) {
    local float scratch[${group}];
    global float *matrix = matrices + get_group_id(0) * rows * width;
    const int member = get_local_id(0) % ${team};
    const int circle = rows - 1 + rows % 2;  // the last seat stays; with odd rows it is empty
    const int pairs = (circle + 1) / 2;
    const float tolerance = FLT_EPSILON * sqrt((float)columns) / 2;
    float rotated = 1;
    for (int sweep = 0; sweep < max_sweeps && rotated > 0; sweep++) {
        rotated = 0;
        for (int round = 0; round < circle; round++) {
            for (int first = 0; first < pairs; first += ${group // team}) {
                const int pair = first + get_local_id(0) / ${team};
                const int one = (round + pair) % circle;
                const int other = pair ? (round + circle - pair) % circle : circle;
                const bool is_idle = pair >= pairs || other >= rows;
                global float *x = matrix + (is_idle ? 0 : min(one, other)) * width;
                global float *y = matrix + (is_idle ? 0 : max(one, other)) * width;
                real xx = 0;
                real yy = 0;
                real xy = 0;
                for (int i = member * LANES; i < (is_idle ? 0 : columns); i += ${team} * LANES) {
                    const real a = load(x + i, columns - i);
                    const real b = load(y + i, columns - i);
                    xx += a * a;
                    yy += b * b;
                    xy += a * b;
                }
                const float x_square = team_sum(lane_sum(xx), ${team}, scratch);
                const float y_square = team_sum(lane_sum(yy), ${team}, scratch);
                const float overlap = team_sum(lane_sum(xy), ${team}, scratch);
                // A row that is mere rounding, beside a matrix scaled to one, need not converge.
                const bool turns = fabs(overlap) > tolerance * sqrt(x_square) * sqrt(y_square)
                                && min(x_square, y_square) > 1e-24f;
                rotated += turns;
                const float cotangent = (y_square - x_square) / (2 * overlap);
                const float tangent = copysign(1.0f, cotangent)
                                    / (fabs(cotangent) + sqrt(1 + cotangent * cotangent));
                const float sine = tangent / sqrt(1 + tangent * tangent);
                const float half_tangent = sine / (1 + sqrt(1 - sine * sine));  // keeps lengths
                for (int i = member * LANES; i < (turns ? width : 0); i += ${team} * LANES) {
                    const real a = load(x + i, width - i);
                    const real b = load(y + i, width - i);
                    store(a - sine * (b + half_tangent * a), x + i, width - i);
                    store(b + sine * (a - half_tangent * b), y + i, width - i);
                }
            }
            SYNC_ALL;
        }
        rotated = team_max(rotated, ${group}, scratch);
    }
}
% else:
// `eliminate` is Gaussian elimination with partial pivoting, of a square matrix, and then back
// substitution: what stands beside it ends as the solution. `cholesky` turns a symmetric matrix's
// upper triangle into the U of U^T U. A team takes a row.
kernel void ${name}(global float *matrices, int rows, int columns, int width, global int *faults) {
    global float *matrix = matrices + get_group_id(0) * rows * width;
    const int member = get_local_id(0) % ${team};
    const int own = get_local_id(0) / ${team};
#define ROW(r) (matrix + (r) * width)
#define SUBTRACT(r, k, factor, begin) \
    for (int i = (begin) + member * LANES; i < width; i += ${team} * LANES) \
        store(load(ROW(r) + i, width - i) - (factor) * load(ROW(k) + i, width - i), ROW(r) + i, \
              width - i)
    % if name == "cholesky":
    for (int k = 0; k < rows; k++) {
        const float root = sqrt(ROW(k)[k]);
        if (!(root > 0)) report(faults, SINGULAR, 0, 0);
        SYNC_ALL;
        for (int i = k + get_local_id(0) * LANES; i < width; i += ${group} * LANES)
            store(load(ROW(k) + i, width - i) / root, ROW(k) + i, width - i);
        SYNC_ALL;
        for (int r = k + 1 + own; r < rows; r += ${group // team}) SUBTRACT(r, k, ROW(k)[r], r);
        SYNC_ALL;
    }
    % else:
    for (int k = 0; k < rows; k++) {
        int best = k;
        for (int r = k + 1; r < rows; r++) best = fabs(ROW(r)[k]) > fabs(ROW(best)[k]) ? r : best;
        const float pivot = ROW(best)[k];
        if (pivot == 0) report(faults, SINGULAR, 0, 0);
        SYNC_ALL;
        for (int i = k + get_local_id(0) * LANES; i < width; i += ${group} * LANES) {
            const real chosen = load(ROW(best) + i, width - i);
            store(load(ROW(k) + i, width - i), ROW(best) + i, width - i);
            store(chosen / pivot, ROW(k) + i, width - i);
        }
        SYNC_ALL;
        for (int r = k + 1 + own; r < rows; r += ${group // team}) {
            const float factor = ROW(r)[k];
            SUBTRACT(r, k, factor, k + 1);
        }
        SYNC_ALL;
    }
    for (int k = rows - 1; k > 0; k--) {
        for (int r = own; r < k; r += ${group // team}) {
            const float factor = ROW(r)[k];
            SUBTRACT(r, k, factor, columns);
        }
        SYNC_ALL;
    }
    % endif
}
% endif
