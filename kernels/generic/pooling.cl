<%namespace name="real" file="/include/real.cl"/>
## Average or max pooling of x[rows][length], giving y[rows][windows]. A window holds `size`
## elements, padding included. With a size of zero the windows adapt: they share out the row as
## evenly as they can. A GPU's work-item makes one element, and a CPU's makes whole rows.
${real.declare(1)}
#define START(window) \
    (size ? (window) * step - padding : (int)((long)(window) * length / windows))
#define END(window) \
    (size ? START(window) + size : (int)DIVIDE_UP(((long)(window) + 1) * length, windows))

<%def name="each(index, count)">
% if cpu:
    for (int row = get_group_id(0) * per_group;
         row < min(rows, ((int)get_group_id(0) + 1) * per_group); row++)
        for (int ${index} = 0; ${index} < ${count}; ${index}++) {
% else:
    const int row = (uint)get_global_id(0) / ${count};
    const int ${index} = (uint)get_global_id(0) % ${count};
    if (row < rows) {
% endif
            ${caller.body()}
        }
</%def>

% if not backward:
// `winners` gets the position of each maximum: the first of equals, or a NaN.
kernel void ${name}(global float *y, global int *winners, global const float *x, int rows,
                    int per_group, int length, int windows, int size, int step, int padding) {
    <%self:each index="window" count="windows">
        const int start = START(window);
        const int end = END(window);
        int winner = max(start, 0);
        float result = x[row * length + winner];
        for (int at = winner + 1; at < min(end, length); at++) {
            const float next = x[row * length + at];
        % if largest:
            const bool wins = (next > result) | (next != next);
            result = wins ? next : result;
            winner = wins ? at : winner;
        % else:
            result += next;
        % endif
        }
    % if largest:
        winners[row * windows + window] = winner;
    % endif
        y[row * windows + window] = result${"" if largest else " / (end - start)"};
    </%self:each>
}
% else:
kernel void ${name}(global float *dx, global const int *winners, global const float *g, int rows,
                    int per_group, int length, int windows, int size, int step, int padding) {
% if cpu:
    <%self:each index="at" count="length">dx[row * length + at] = 0;</%self:each>
    <%self:each index="window" count="windows">
        const float incoming = g[row * windows + window];
    % if largest:
        dx[row * length + winners[row * windows + window]] += incoming;
    % else:
        const int start = START(window);
        const int end = END(window);
        for (int at = max(start, 0); at < min(end, length); at++)
            dx[row * length + at] += incoming / (end - start);
    % endif
    </%self:each>
% else:
    <%self:each index="at" count="length">
        const int last = size ? min((at + padding) / step, windows - 1)
                              : (((long)at + 1) * windows - 1) / length;
        float total = 0;
        for (int window = last; window >= 0 && END(window) > at; window--) {
            const float incoming = g[row * windows + window];
        % if largest:
            total += winners[row * windows + window] == at ? incoming : 0.0f;
        % else:
            total += incoming / (END(window) - START(window));
        % endif
        }
        dx[row * length + at] = total;
    </%self:each>
% endif
}
% endif
