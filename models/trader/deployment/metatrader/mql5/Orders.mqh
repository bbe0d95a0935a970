// Moves the position of rmat-cl's adviser to the wanted one, on netting and hedging accounts.
// Every step starts from the positions that the terminal shows, so refusals, partial fills and
// restarts need no bookkeeping. Lots are negative when short, and a level of 0 is none.

#define TINY_LOTS 1e-9
#define PATIENCE 60 // seconds for the outcome of an order to show

// What outlives a restart, in the terminal's global variables.
enum MemoryField {
    DECIDED_BAR,
    WANTED_LOTS,
    WANTED_STOP,
    WANTED_TARGET,
    USUAL_SPREAD,
    SIZED_FOR,    // the percent of equity
    REACHED_LOTS, // the most of the wanted position that was held in this bar
    IS_UNFINISHED,
    IS_ABANDONED,
    SENT_AT,   // of an order whose outcome has not yet shown
    SENT_FROM, // the lots held then
    LAST_DEAL, // these are as at the last decision
    LAST_LOTS,
    LAST_OPENED,
    LAST_BASIS,
    LAST_ENTRY,
    LAST_UNBOOKED,
    LAST_PROFIT,
    MEMORY_COUNT
};

// The adviser's own positions, netted.
struct Holding {
    double lots;
    double basis; // lots times their entry prices
    double profit;
    double swap;
    double stop;     // the tightest
    datetime opened; // the oldest
    ulong next;      // the ticket to close first, or 0
    double next_lots;
    bool is_bare;    // one of them has no stop
    bool is_blocked; // on a netting account, the symbol's one position is someone else's
};

double Memory[MEMORY_COUNT];
string MemoryName;
string LastMessage;
bool IsProtected;
int Refusals;
datetime NextDeal;
datetime NextProtection;

// Tells the user, once, and gives false.
bool Fail(const string message) {
    if (message != LastMessage)
        Alert(message);
    LastMessage = message;
    return false;
}

// Without a name nothing is kept.
void Recall(const string name) {
    MemoryName = name;
    for (int i = 0; i < MEMORY_COUNT; i++)
        if (name == "" || !GlobalVariableGet(MemoryName + IntegerToString(i), Memory[i]))
            Memory[i] = 0;
    IsProtected = false;
    NextDeal = 0;
    NextProtection = 0;
}

void Remember() {
    if (MemoryName == "")
        return;
    for (int i = MEMORY_COUNT - 1; i >= 0; i--) // the bar last: until then it counts as undecided
        GlobalVariableSet(MemoryName + IntegerToString(i), Memory[i]);
    GlobalVariablesFlush();
}

int SideOf(double lots) { return lots > 0 ? 1 : lots < 0 ? -1 : 0; }

double Tighter(double stop, double other, int side) {
    return stop == 0 || (other != 0 && side * other > side * stop) ? other : stop;
}

double OnTickGrid(double price) {
    const double tick = MathMax(SymbolInfoDouble(_Symbol, SYMBOL_TRADE_TICK_SIZE), _Point);
    return NormalizeDouble(MathRound(price / tick) * tick, _Digits);
}

// The bid for a long position, and the ask for a short one.
double ClosingPrice(int side) {
    return SymbolInfoDouble(_Symbol, side > 0 ? SYMBOL_BID : SYMBOL_ASK);
}

// A level above the price, or below it if `direction` is -1, no closer than the server allows.
double Allowed(double level, int direction, int side) {
    if (level == 0)
        return 0;
    const double closest = (double)SymbolInfoInteger(_Symbol, SYMBOL_TRADE_STOPS_LEVEL) * _Point +
                           SymbolInfoDouble(_Symbol, SYMBOL_TRADE_TICK_SIZE);
    const double price = ClosingPrice(side);
    return OnTickGrid(price + direction * MathMax(direction * (level - price), closest));
}

// Selects a position, and gives its lots if it is in this symbol.
double SelectPosition(int number) {
    if (PositionGetTicket(number) == 0 || PositionGetString(POSITION_SYMBOL) != _Symbol)
        return 0;
    const double lots = PositionGetDouble(POSITION_VOLUME);
    return PositionGetInteger(POSITION_TYPE) == POSITION_TYPE_BUY ? lots : -lots;
}

void ReadHolding(Holding &held) {
    ZeroMemory(held);
    for (int i = 0; i < PositionsTotal(); i++) {
        const double lots = SelectPosition(i);
        if (lots == 0)
            continue;
        if (PositionGetInteger(POSITION_MAGIC) != Magic) {
            held.is_blocked =
                AccountInfoInteger(ACCOUNT_MARGIN_MODE) != ACCOUNT_MARGIN_MODE_RETAIL_HEDGING;
            continue;
        }
        const datetime opened = (datetime)PositionGetInteger(POSITION_TIME);
        const ulong ticket = (ulong)PositionGetInteger(POSITION_TICKET);
        held.lots = NormalizeDouble(held.lots + lots, 8);
        held.basis += lots * PositionGetDouble(POSITION_PRICE_OPEN);
        held.profit += PositionGetDouble(POSITION_PROFIT);
        held.swap += PositionGetDouble(POSITION_SWAP);
        held.stop = Tighter(held.stop, PositionGetDouble(POSITION_SL), SideOf(lots));
        held.is_bare = held.is_bare || PositionGetDouble(POSITION_SL) == 0;
        if (held.opened == 0 || opened < held.opened)
            held.opened = opened;
        // The newest goes first, so that the position keeps its age, unless the broker forbids it.
        const bool is_fifo = AccountInfoInteger(ACCOUNT_FIFO_CLOSE) != 0;
        if (held.next == 0 || (is_fifo ? ticket < held.next : ticket > held.next)) {
            held.next = ticket;
            held.next_lots = lots;
        }
    }
}

// How much of the wanted position is held.
double Reached(const Holding &held) {
    const double wanted = Memory[WANTED_LOTS];
    return MathMin(MathMax(SideOf(wanted) * held.lots, 0.0), MathAbs(wanted));
}

// Takes up a new decision.
void Aim(double lots, double stop, double target, const Holding &held) {
    Memory[WANTED_LOTS] = NormalizeDouble(lots, 8);
    Memory[WANTED_STOP] = stop;
    Memory[WANTED_TARGET] = target;
    Memory[REACHED_LOTS] = Reached(held);
    Memory[IS_UNFINISHED] = 0;
    Memory[IS_ABANDONED] = 0;
    IsProtected = false;
    Refusals = 0;
    Remember();
}

// Wants no more than `lots` for the rest of the bar.
void Settle(double lots) {
    Memory[WANTED_LOTS] = SideOf(Memory[WANTED_LOTS]) * lots;
    Memory[REACHED_LOTS] = 0;
    Remember();
}

// False if the request was certainly not carried out. `retry` is then when to ask again.
bool Send(MqlTradeRequest &request, datetime &retry) {
    MqlTradeCheckResult check = {};
    MqlTradeResult result = {};
    request.symbol = _Symbol;
    request.magic = (ulong)Magic;
    // Only the server may refuse what lowers the risk.
    const bool adds = request.action == TRADE_ACTION_DEAL && request.position == 0;
    const bool is_valid = !adds || OrderCheck(request, check);
    if (is_valid && OrderSend(request, result) && result.retcode == TRADE_RETCODE_DONE) {
        LastMessage = "";
        return true;
    }
    const uint code = is_valid ? result.retcode : check.retcode;
    if (code == TRADE_RETCODE_DONE_PARTIAL || code == TRADE_RETCODE_PLACED ||
        code == TRADE_RETCODE_NO_CHANGES)
        return true;
    retry = TimeCurrent() + (5 << (int)MathMin(Refusals, 4));
    Refusals++;
    Fail("An order was not confirmed: code " + IntegerToString(code) + ", " +
         (is_valid ? result.comment : check.comment));
    const bool may_have_filled = code == TRADE_RETCODE_TIMEOUT ||
                                 code == TRADE_RETCODE_CONNECTION || code == TRADE_RETCODE_ERROR;
    return is_valid && may_have_filled && request.action == TRADE_ACTION_DEAL;
}

ENUM_ORDER_TYPE_FILLING Filling() {
    const long allowed = SymbolInfoInteger(_Symbol, SYMBOL_FILLING_MODE);
    if ((allowed & SYMBOL_FILLING_FOK) != 0)
        return ORDER_FILLING_FOK;
    return (allowed & SYMBOL_FILLING_IOC) != 0 ? ORDER_FILLING_IOC : ORDER_FILLING_RETURN;
}

// Buys `lots`, or sells. With a ticket it reduces that position, and without one it adds.
bool Deal(double lots, ulong ticket, const Holding &held) {
    const int side = SideOf(lots);
    MqlTradeRequest request = {};
    request.action = TRADE_ACTION_DEAL;
    request.type = side > 0 ? ORDER_TYPE_BUY : ORDER_TYPE_SELL;
    request.type_filling = Filling();
    request.position = ticket;
    request.volume = NormalizeDouble(MathAbs(lots), 8);
    request.price = ClosingPrice(-side);
    request.deviation = (ulong)MathCeil(Memory[USUAL_SPREAD] / _Point);
    if (ticket == 0) {
        request.sl = Tighter(held.stop, Allowed(Memory[WANTED_STOP], -side, side), side);
        request.tp = Allowed(Memory[WANTED_TARGET], side, side);
    }
    Memory[SENT_AT] = (double)TimeCurrent();
    Memory[SENT_FROM] = held.lots;
    Remember();
    if (Send(request, NextDeal))
        return true;
    Memory[SENT_AT] = 0;
    Remember();
    return false;
}

// Whether an order of the adviser's is still at work. One that rests too long is withdrawn,
// unless it is the server's own, for a stop.
bool HasOrder() {
    for (int i = 0; i < OrdersTotal(); i++) {
        MqlTradeRequest request = {};
        request.action = TRADE_ACTION_REMOVE;
        request.order = OrderGetTicket(i);
        if (request.order == 0 || OrderGetInteger(ORDER_MAGIC) != Magic ||
            OrderGetString(ORDER_SYMBOL) != _Symbol)
            continue;
        const datetime deadline = (datetime)OrderGetInteger(ORDER_TIME_SETUP) + PATIENCE;
        const bool is_own = OrderGetInteger(ORDER_REASON) == ORDER_REASON_EXPERT;
        if (is_own && TimeCurrent() >= deadline && TimeCurrent() >= NextDeal)
            Send(request, NextDeal);
        return true;
    }
    return false;
}

// Whether the last order may yet change the position. Sending another now could double it.
bool IsAwaiting(const Holding &held) {
    if (Memory[SENT_AT] == 0)
        return false;
    const bool has_shown = held.lots != Memory[SENT_FROM];
    if (!has_shown && (double)TimeCurrent() < Memory[SENT_AT] + PATIENCE)
        return true;
    Memory[SENT_AT] = 0;
    IsProtected = false;
    if (!has_shown && SideOf(Memory[WANTED_LOTS]) * held.lots >= 0) {
        Fail("An order's outcome did not show. Nothing more is added in this bar.");
        Memory[IS_ABANDONED] = 1;
        Settle(Reached(held));
    }
    Remember();
    return false;
}

// A position that a stop, a target or its owner has cut is not opened again in the same bar.
void NoticeExits(const Holding &held) {
    const int side = SideOf(Memory[WANTED_LOTS]);
    const double price = ClosingPrice(side);
    const bool is_stopped = Memory[WANTED_STOP] > 0 && side * (price - Memory[WANTED_STOP]) <= 0;
    const bool has_won = Memory[WANTED_TARGET] > 0 && side * (price - Memory[WANTED_TARGET]) >= 0;
    if (side != 0 && price > 0 && (is_stopped || has_won)) {
        Settle(0);
    } else if (Reached(held) < Memory[REACHED_LOTS] - TINY_LOTS) {
        Settle(Reached(held));
    } else if (Reached(held) > Memory[REACHED_LOTS]) {
        Memory[REACHED_LOTS] = Reached(held);
        Remember();
    }
}

// A decision from before an input was lowered is cut to it.
void KeepToInputs() {
    const double wanted = MathAbs(Memory[WANTED_LOTS]);
    double lots = wanted;
    if (AccountPercent < Memory[SIZED_FOR]) {
        lots *= AccountPercent / Memory[SIZED_FOR];
        Memory[SIZED_FOR] = AccountPercent;
    }
    if (MaxLots > 0)
        lots = MathMin(lots, MaxLots);
    if (lots >= wanted)
        return;
    const double step = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_STEP);
    lots = NormalizeDouble(MathFloor(lots / step + TINY_LOTS) * step, 8);
    Settle(lots < SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN) - TINY_LOTS ? 0.0 : lots);
}

// The next deal toward the wanted position, or 0 lots.
double NextLots(const Holding &held, ulong &ticket) {
    const double smallest = SymbolInfoDouble(_Symbol, SYMBOL_VOLUME_MIN);
    const int side = SideOf(Memory[WANTED_LOTS]);
    const double missing = side * (Memory[WANTED_LOTS] - held.lots);
    const double first = MathAbs(held.next_lots);
    ticket = held.next;
    if (ticket != 0 && (SideOf(held.next_lots) != side || -missing >= first - TINY_LOTS))
        return -held.next_lots;
    if (missing > 0)
        ticket = 0;
    const double size = missing > 0 ? missing : MathMin(-missing, first - smallest);
    return size < smallest - TINY_LOTS ? 0 : SideOf(missing) * side * size;
}

// Gives each position the wanted stop and target. A stop only tightens.
void Protect() {
    const int side = SideOf(Memory[WANTED_LOTS]);
    IsProtected = true;
    for (int i = PositionsTotal() - 1; i >= 0; i--) {
        if (side * SelectPosition(i) <= 0 || PositionGetInteger(POSITION_MAGIC) != Magic)
            continue;
        const double stop = PositionGetDouble(POSITION_SL);
        const double target = PositionGetDouble(POSITION_TP);
        MqlTradeRequest request = {};
        request.action = TRADE_ACTION_SLTP;
        request.position = (ulong)PositionGetInteger(POSITION_TICKET);
        request.sl = Tighter(stop, Allowed(Memory[WANTED_STOP], -side, side), side);
        request.tp = Allowed(Memory[WANTED_TARGET], side, side);
        const bool differs = MathAbs(request.sl - stop) + MathAbs(request.tp - target) > _Point / 2;
        if (differs && stop == 0) // a server may confirm a stop and not set it
            NextProtection = TimeCurrent() + 5;
        if (differs && !Send(request, NextProtection))
            IsProtected = false;
    }
}

// Sends one deal. False if there is none to send now.
bool Step(bool may_add) {
    const bool has_order = HasOrder(); // first, so that the positions are read after its last fill
    Holding held;
    ReadHolding(held);
    if (held.is_bare)
        IsProtected = false;
    if (has_order)
        return false;
    if (held.is_blocked)
        return Fail("Standing aside: this netting account holds the symbol under another Magic.");
    if (IsAwaiting(held))
        return false;
    NoticeExits(held);
    KeepToInputs();
    ulong ticket = 0;
    const double lots = NextLots(held, ticket);
    Memory[IS_UNFINISHED] = lots != 0 ? 1 : Memory[IS_ABANDONED];
    const double spread = ClosingPrice(-1) - ClosingPrice(1);
    const bool is_wide = spread > MaxSpreadFactor * Memory[USUAL_SPREAD] + _Point / 2;
    if (ticket == 0 && (is_wide || !may_add))
        return false;
    return lots != 0 && TimeCurrent() >= NextDeal && Deal(lots, ticket, held);
}

// Without a decision for this bar, the last one may still close and protect, but not add.
void Follow(bool may_add) {
    int deals = 0;
    while (deals < 100 && Step(may_add))
        deals++;
    if (!IsProtected && TimeCurrent() >= NextProtection)
        Protect();
}
