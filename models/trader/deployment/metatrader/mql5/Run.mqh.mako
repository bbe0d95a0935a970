<%def name="listed(prefix, names)">\
% for name in names:
    ${prefix}${name.upper()},
% endfor
</%def>\
// What rmat-cl knows of the exported run. Export it again rather than change this.

#define RUN_SYMBOL "${target.symbol}"
#define RUN_FILE_NAME "${file_name}"
#define RUN_PERIOD PERIOD_${target.timeframe}
#define RUN_TIMEFRAME "${target.timeframe}"
#define RUN_NUMBER ${target.number}
#define RUN_HAS_EDGE ${"true" if target.trader.has_edge else "false"}
#define RUN_PERCENT ${f"{100 / len(target.trader.symbols):.4g}"}
#define RUN_BARS ${policy.bars}
#define RUN_WINDOW ${target.trader.description.settings.window}
#define RUN_COLUMNS ${len(bar_fields) + len(names)}
#define RUN_CASES ${cases}
#define RUN_CASE_STRIDE ${stride}
#define RUN_LOGGED "${",".join(account_fields + decision_fields)}"
% if names:

#define RUN_HAS_OWN_FEATURES
#include "Features.mqh"
% endif

// The columns of the graph's bars, the numbers of its account and of its decision, and its states.
enum BarField {
${listed("AT_", bar_fields)}\
    AT_OWN_FEATURES
};
enum AccountField {
${listed("IN_", account_fields)}\
    IN_COUNT
};
enum DecisionField {
${listed("OUT_", decision_fields)}\
    OUT_COUNT
};
enum DecisionState {
${listed("IS_", states)}\
    STATE_COUNT
};
