// Passes over history, side by side: one work-item for each.
//
// `scripted`: decisions are exact orders (lot steps, target distance, stop distance), not actions.
// `journal`: keep every bar's account, events and action.
<%include file="/trader/agent.cl"/>
<% decision = "long" if scripted else "float" %>

typedef struct {
    Account before;
    Events events;
} Entry;

// Moves each account on by `count` bars, which may be none, and says what it then observes.
// A pass reads `decisions` from its row in `first_rows` on, and wraps around at the end.
kernel void simulate(global const long *bar_table,  // [bars] of Bar
                     global const float *clocks,    // [bars, CLOCKS]
                     global const long *term_table, // [markets] of Terms
                     global long *accounts,         // [passes] of Account
                     global float *observations,    // [passes, OBSERVATION_SIZE]
                     global const ${decision} *decisions, // [rows, 3 or ACTION_SIZE]
                     global const long *first_rows, // [passes]
                     global const long *starts,     // [passes], the bar of the first decision
                     global long *entries,          // [passes, length] of Entry
                     global float *actions_taken,   // [passes, length, ACTION_SIZE]
                     int passes, int rows, int count, int length) {
    const long pass = get_global_id(0);
    if (pass >= passes)
        return;
    global const Bar *bars = (global const Bar *)bar_table;
    Account account = ((global Account *)accounts)[pass];
    Bar now = bars[account.bar];
    const Terms terms = ((global const Terms *)term_table)[now.market];
    long row = first_rows[pass];

    const long first = account.bar - starts[pass];
    for (long step = first; step < min(first + count, (long)length); step++) {
% if scripted:
        const long3 wanted = vload3(row, decisions);
        const Order order = place(&account, wanted.x, wanted.y, wanted.z, &now, &terms);
% else:
        float action[ACTION_SIZE];
        for (int i = 0; i < ACTION_SIZE; i++) {
            action[i] = decisions[row * ACTION_SIZE + i];
    % if journal:
            actions_taken[(pass * length + step) * ACTION_SIZE + i] = action[i];
    % endif
        }
        const Order order = decide(&account, action, &now, &terms);
% endif
        const Bar next = bars[account.bar + 1];
        Entry entry = {account};
        entry.events = advance(&account, order, step == length - 1, &now, &next, &terms);
% if journal:
        ((global Entry *)entries)[pass * length + step] = entry;
% endif
        now = next;
        row = row + 1 < rows ? row + 1 : 0;
    }
    ((global Account *)accounts)[pass] = account;
    observe(observations + pass * OBSERVATION_SIZE, &account, &now, clocks, &terms);
}
