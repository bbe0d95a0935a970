// Trades a policy that rmat-cl exported. At a bar's first tick it gives the closed bars and the
// account to the graph. For the rest of the bar it moves the position to the graph's answer.
#property description "Trades a policy of rmat-cl. Read Instructions.html first."
#resource "policy.onnx" as uchar PolicyFile[]
#resource "checks.bin" as double Checks[]
#include "Run.mqh"

input bool AllowRealAccount = false;       // Allow a real account
input bool TradeWithoutEdge = false;       // Trade although validation showed no edge
input double AccountPercent = RUN_PERCENT; // Percent of equity that positions are sized for
input double MaxLots = 0;                  // Largest position in lots (0: the broker's)
input double MaxSpreadFactor = 3;          // Add only at up to this many usual spreads
input long Magic = 16097;                  // Marks this adviser's positions

#include "Orders.mqh"

long Session = INVALID_HANDLE;
int LogFile = INVALID_HANDLE;
long AttachedLogin = -1;

bool IsInTester() { return MQLInfoInteger(MQL_TESTER) != 0; }

bool MayTrade() { return RUN_HAS_EDGE || TradeWithoutEdge || IsInTester(); }

// Why the adviser must not run here, or "". It is asked at every tick, since a terminal that has
// not yet logged in does not know its account.
string Obstacle() {
    if (_Symbol != RUN_SYMBOL)
        return "This policy is for " + RUN_SYMBOL + ". If " + _Symbol +
               " is your broker's name for it, export the run with that --symbol.";
    if (_Period != RUN_PERIOD)
        return "This policy is for the timeframe " + RUN_TIMEFRAME + ".";
    if (Magic <= 0 || AccountPercent <= 0 || AccountPercent > 100 || MaxLots < 0 ||
        MaxSpreadFactor < 1)
        return "Magic must be positive, the percent up to 100, and the spread factor at least 1.";
    const bool is_demo = AccountInfoInteger(ACCOUNT_TRADE_MODE) == ACCOUNT_TRADE_MODE_DEMO;
    if (!is_demo && !AllowRealAccount && !IsInTester())
        return "This is no demo, and the input that allows a real account is not set.";
    return "";
}

bool RunGraph(double &table[], double &account[], double &decision[]) {
    ArrayResize(decision, OUT_COUNT);
    if (!OnnxRun(Session, ONNX_NO_CONVERSION, table, account, decision))
        return false;
    for (int i = 0; i < OUT_COUNT; i++)
        if (!MathIsValidNumber(decision[i]))
            return false;
    return true;
}

bool LoadGraph() {
    const ulong table_shape[] = {RUN_BARS, RUN_COLUMNS};
    const ulong account_shape[] = {IN_COUNT};
    const ulong decision_shape[] = {OUT_COUNT};
    // A GPU may round products more coarsely. On builds before 5572, write 0 for this flag.
    Session = OnnxCreateFromBuffer(PolicyFile, ONNX_USE_CPU_ONLY);
    return Session != INVALID_HANDLE && OnnxSetInputShape(Session, 0, table_shape) &&
           OnnxSetInputShape(Session, 1, account_shape) &&
           OnnxSetOutputShape(Session, 0, decision_shape);
}

// Checks has bars, and then for each case an account, the backtest's answer and its tolerance.
bool GivesStoredAnswers() {
    const int first_case = (RUN_BARS + RUN_CASES * RUN_CASE_STRIDE) * RUN_COLUMNS;
    const int case_size = IN_COUNT + 2 * OUT_COUNT;
    if (ArraySize(Checks) < first_case + RUN_CASES * case_size)
        return false;
    for (int number = 0; number < RUN_CASES; number++) {
        const int start = first_case + number * case_size;
        double table[];
        double account[];
        double decision[];
        ArrayCopy(table, Checks, 0, number * RUN_CASE_STRIDE * RUN_COLUMNS, RUN_BARS * RUN_COLUMNS);
        ArrayCopy(account, Checks, 0, start, IN_COUNT);
        if (!RunGraph(table, account, decision))
            return false;
        for (int i = 0; i < OUT_COUNT; i++) {
            const int answer = start + IN_COUNT + i;
            if (MathAbs(decision[i] - Checks[answer]) > Checks[answer + OUT_COUNT])
                return false;
        }
    }
    return true;
}

void CloseLog() {
    if (LogFile != INVALID_HANDLE)
        FileClose(LogFile);
    LogFile = INVALID_HANDLE;
    AttachedLogin = -1;
}

// Takes up the account's memory and log. The open log also keeps a second adviser out.
bool Attach() {
    const long login = AccountInfoInteger(ACCOUNT_LOGIN);
    if (login == AttachedLogin)
        return true;
    CloseLog();
    const string name = "rmat_" + RUN_FILE_NAME + "_" + IntegerToString(Magic) + "_" +
                        (IsInTester() ? "tester" : IntegerToString(login));
    if (MQLInfoInteger(MQL_OPTIMIZATION) == 0) {
        const int flags = FILE_WRITE | FILE_SHARE_READ | FILE_TXT | FILE_ANSI | FILE_COMMON;
        LogFile = FileOpen(name + ".csv", IsInTester() ? flags : flags | FILE_READ);
        if (LogFile == INVALID_HANDLE)
            return Fail(name + ".csv is in use. Close it, or give a second adviser another Magic.");
        FileSeek(LogFile, 0, SEEK_END);
        if (FileSize(LogFile) == 0)
            FileWriteString(LogFile, "time,run,close,may_trade,was_missed," + RUN_LOGGED);
    }
    Recall(IsInTester() ? "" : name + "_");
    AttachedLogin = login;
    return true;
}

// A row begins with its line break, so that one which a crash cut short spoils no other.
void WriteLog(double close, bool was_missed, const double &account[], const double &decision[]) {
    if (LogFile == INVALID_HANDLE)
        return;
    string line = "\r\n" + TimeToString((datetime)account[IN_OPENING], TIME_DATE | TIME_MINUTES);
    line += StringFormat(",%d,%.15g,%d,%d", RUN_NUMBER, close, (int)MayTrade(), (int)was_missed);
    for (int i = 0; i < IN_COUNT; i++)
        line += StringFormat(",%.15g", account[i]);
    for (int i = 0; i < OUT_COUNT; i++)
        line += StringFormat(",%.15g", decision[i]);
    FileWriteString(LogFile, line);
    FileFlush(LogFile);
}

// The closed bars, oldest first. The one that opened at `opening` is still forming.
bool GatherBars(datetime opening, double &table[]) {
    MqlRates rates[];
    if (!IsInTester() && SeriesInfoInteger(_Symbol, _Period, SERIES_SYNCHRONIZED) == 0)
        return false;
    if (CopyRates(_Symbol, _Period, 1, RUN_BARS, rates) != RUN_BARS)
        return Fail("Waiting for " + IntegerToString(RUN_BARS) + " bars of history.");
    if (rates[RUN_BARS - 1].time >= opening)
        return false; // yet another bar has begun
    ArrayResize(table, RUN_BARS * RUN_COLUMNS);
    ArrayInitialize(table, 0);
    for (int bar = 0; bar < RUN_BARS; bar++) {
        const int row = bar * RUN_COLUMNS;
        table[row + AT_TIME] = (double)rates[bar].time;
        table[row + AT_OPEN] = rates[bar].open;
        table[row + AT_HIGH] = rates[bar].high;
        table[row + AT_LOW] = rates[bar].low;
        table[row + AT_CLOSE] = rates[bar].close;
        table[row + AT_VOLUME] = (double)rates[bar].tick_volume;
        table[row + AT_SPREAD] = rates[bar].spread * _Point;
#ifdef RUN_HAS_OWN_FEATURES
        for (int at = AT_OWN_FEATURES; at < RUN_COLUMNS && bar >= RUN_BARS - RUN_WINDOW; at++) {
            table[row + at] = OwnFeature(at - AT_OWN_FEATURES, rates, bar);
            if (table[row + at] == EMPTY_VALUE || !MathIsValidNumber(table[row + at]))
                return Fail("Features.mqh gives no value for the feature " +
                            IntegerToString(at - AT_OWN_FEATURES) + ".");
        }
#endif
    }
    return true;
}

// What a unit of the account's money is in the currency of the prices, or 0. It is taken from the
// profit of a large trade, so that the rounding to cents does not matter.
double MoneyRate(double contract_size) {
    const double bid = SymbolInfoDouble(_Symbol, SYMBOL_BID);
    const double lower = OnTickGrid(bid / 2);
    const double lots = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MAX);
    double profit = 0;
    if (!OrderCalcProfit(ORDER_TYPE_BUY, _Symbol, lots, lower, bid, profit) || profit <= 0)
        return 0;
    return lots * contract_size * (bid - lower) / profit;
}

// What the adviser's own deals have earned since it last asked. None is older than `since`.
double Realised(datetime since) {
    const ulong counted = (ulong)Memory[LAST_DEAL];
    double total = 0;
    if (!HistorySelect(since, TimeCurrent() + 86400))
        return 0;
    for (int i = 0; i < HistoryDealsTotal(); i++) {
        const ulong deal = HistoryDealGetTicket(i);
        if (deal <= counted || HistoryDealGetInteger(deal, DEAL_MAGIC) != Magic ||
            HistoryDealGetString(deal, DEAL_SYMBOL) != _Symbol)
            continue;
        total += HistoryDealGetDouble(deal, DEAL_PROFIT) + HistoryDealGetDouble(deal, DEAL_SWAP) +
                 HistoryDealGetDouble(deal, DEAL_COMMISSION) + HistoryDealGetDouble(deal, DEAL_FEE);
        Memory[LAST_DEAL] = MathMax(Memory[LAST_DEAL], (double)deal);
    }
    return total;
}

// The account as the simulator keeps it, in the currency of the prices: one position at its average
// price, with swaps already paid. A hedging account's tickets each have their own price.
void GatherAccount(const Holding &held, datetime last_bar, double rate, double &account[]) {
    const double units = held.lots * account[IN_CONTRACT_SIZE];
    const double paid = held.lots != 0 ? held.basis / held.lots : 0;
    double entry = paid;
    double stop = held.stop;
    if (held.lots * Memory[LAST_LOTS] > 0 && (double)held.opened == Memory[LAST_OPENED]) {
        entry = Memory[LAST_ENTRY];
        if (MathAbs(held.lots) > MathAbs(Memory[LAST_LOTS]))
            entry = (entry * Memory[LAST_LOTS] + held.basis - Memory[LAST_BASIS]) / held.lots;
    }
    if (held.lots * Memory[WANTED_LOTS] > 0) // the server's stop may have had to lie further off
        stop = Tighter(stop, Memory[WANTED_STOP], SideOf(held.lots));
    const double profit = held.profit * rate - units * (entry - paid);
    const double unbooked = held.swap * rate + units * (entry - paid);
    const double change = Realised(last_bar) * rate + unbooked - Memory[LAST_UNBOOKED];
    const double equity = AccountInfoDouble(ACCOUNT_EQUITY) - AccountInfoDouble(ACCOUNT_CREDIT);
    const bool follows_on = Memory[DECIDED_BAR] == (double)last_bar;

    account[IN_BALANCE] = equity * rate * AccountPercent / 100 - profit;
    account[IN_UNITS] = units;
    account[IN_ENTRY] = entry;
    account[IN_STOP] = stop;
    account[IN_AGE] = held.lots != 0 ? MathMax(iBarShift(_Symbol, _Period, held.opened), 1) : 0;
    account[IN_BALANCE_CHANGE] = follows_on ? change : 0;
    account[IN_PREVIOUS_PROFIT] = follows_on ? Memory[LAST_PROFIT] : profit;
    Memory[LAST_LOTS] = held.lots;
    Memory[LAST_OPENED] = (double)held.opened;
    Memory[LAST_BASIS] = held.basis;
    Memory[LAST_ENTRY] = entry;
    Memory[LAST_UNBOOKED] = unbooked;
}

double LargestLots() {
    const double limit = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_LIMIT);
    double lots = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MAX);
    if (limit > 0)
        lots = MathMin(lots, limit);
    return MaxLots > 0 ? MathMin(lots, MaxLots) : lots;
}

bool Decide(datetime opening) {
    double table[];
    double account[];
    double decision[];
    if (!GatherBars(opening, table))
        return false;
    const double contract_size = SymbolInfoDouble(_Symbol, SYMBOL_TRADE_CONTRACT_SIZE);
    const double rate = MoneyRate(contract_size);
    if (rate <= 0)
        return Fail("The terminal cannot yet convert this symbol's profit to the account's money.");
    ArrayResize(account, IN_COUNT);
    account[IN_OPENING] = (double)opening;
    account[IN_CONTRACT_SIZE] = contract_size;
    account[IN_LOT_STEP] = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP);
    account[IN_MINIMUM_LOTS] = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN);
    account[IN_MAXIMUM_LOTS] = LargestLots();
    const int last = (RUN_BARS - 1) * RUN_COLUMNS;
    Holding held;
    ReadHolding(held);
    GatherAccount(held, (datetime)table[last + AT_TIME], rate, account);
    if (!RunGraph(table, account, decision))
        return Fail("The graph gave no answer. The position keeps its stop.");

    const int state = (int)decision[OUT_STATE];
    if (state == IS_OTHER_CLOCK)
        Fail("Flat: weeks open at another hour than in training. Export the run with --timezone.");
    if (state == IS_OTHER_PRICES)
        Fail("Flat: prices are far from those of training. Train a new run.");
    if (!MayTrade())
        Fail("Flat: validation showed no edge, and the input that trades without one is not set.");
    WriteLog(table[last + AT_CLOSE], Memory[IS_UNFINISHED] != 0, account, decision);
    Memory[DECIDED_BAR] = (double)opening;
    Memory[LAST_PROFIT] = decision[OUT_PROFIT];
    Memory[SIZED_FOR] = AccountPercent;
    Memory[USUAL_SPREAD] = decision[OUT_USUAL_SPREAD];
    Aim(decision[OUT_WANTED_UNITS] / contract_size, decision[OUT_WANTED_STOP],
        decision[OUT_WANTED_TARGET], held);
    return true;
}

int OnInit() {
    LastMessage = "";
    if (Obstacle() != "")
        Fail(Obstacle());
    else if (!LoadGraph())
        Fail("The terminal cannot load the graph: error " + IntegerToString(GetLastError()) + ".");
    else if (!GivesStoredAnswers())
        Fail("The graph does not give its stored answers here. Export the run and compile again.");
    else if (Attach())
        return INIT_SUCCEEDED;
    return INIT_FAILED;
}

void OnDeinit(const int reason) {
    CloseLog();
    if (Session != INVALID_HANDLE)
        OnnxRelease(Session);
    Session = INVALID_HANDLE;
}

void OnTick() {
    if (Obstacle() != "") {
        Fail(Obstacle());
        return;
    }
    const datetime opening = iTime(_Symbol, _Period, 0);
    if (!Attach())
        return;
    // After a break, ticks may come before their bars do.
    const bool is_current = TimeCurrent() < opening + PeriodSeconds();
    const bool may_add = is_current && ((double)opening == Memory[DECIDED_BAR] || Decide(opening));
    if (!MayTrade() && Memory[WANTED_LOTS] != 0)
        Settle(0);
    if (Memory[DECIDED_BAR] != 0) // or else a position that it takes over would look unwanted
        Follow(may_add);
}
