// Draws the bands that `rmat-cl forecast --out` wrote, and follows the file as it changes.
#property description "The 5%, 25%, 50%, 75% and 95% quantiles of a forecast of rmat-cl."
#property indicator_chart_window
#property indicator_buffers 5
#property indicator_plots 5

input string BandsFile = "bands.csv"; // The file, in MQL5/Files
input string NameInFile = "";         // Its name for this symbol, if that begins otherwise

#define LINES 5

double Line05[];
double Line25[];
double Line50[];
double Line75[];
double Line95[];
double Values[]; // [rows, LINES]
datetime Times[];
long DrawnVersion;

// A column's place from the end of a row, since a comma in the symbol would move it from the start.
int PlaceOf(const string &header[], const string name) {
    for (int i = 0; i < ArraySize(header); i++)
        if (header[i] == name)
            return ArraySize(header) - i;
    return 0;
}

// A file is named after its symbol, as EURUSD or EURUSD_H1 is.
bool IsOwn(const string name) {
    const string own = NameInFile != "" ? NameInFile : _Symbol;
    return name == own || StringFind(name, own + "_") == 0;
}

// Fills Times and Values. Gives what is wrong, or "".
string ReadRows(int file) {
    const string names[] = {"q05", "q25", "q50", "q75", "q95"};
    string header[];
    StringSplit(FileReadString(file), ',', header);
    for (int line = 0; line < LINES; line++)
        if (PlaceOf(header, names[line]) == 0 || PlaceOf(header, "time") == 0)
            return "is not as rmat-cl forecast --out wrote it";
    long step = 0;
    while (!FileIsEnding(file)) {
        string cells[];
        const int count = StringSplit(FileReadString(file), ',', cells);
        if (count < ArraySize(header) || !IsOwn(cells[0]))
            continue;
        string text = StringSubstr(cells[count - PlaceOf(header, "time")], 0, 16);
        StringReplace(text, "-", ".");
        const int row = ArraySize(Times);
        const long gap = row > 0 ? (long)(StringToTime(text) - Times[row - 1]) : 0;
        if (row > 0 && gap <= 0)
            break; // a second forecast of this symbol
        step = step == 0 || gap < step ? gap : step;
        ArrayResize(Times, row + 1);
        ArrayResize(Values, (row + 1) * LINES);
        Times[row] = StringToTime(text);
        for (int i = 0; i < LINES; i++)
            Values[row * LINES + i] = StringToDouble(cells[count - PlaceOf(header, names[i])]);
    }
    if (ArraySize(Times) == 0)
        return "has no rows for " + _Symbol;
    const bool fits = ArraySize(Times) < 3 || _Period == PERIOD_MN1 || step == PeriodSeconds();
    return fits ? "" : "is for another timeframe";
}

void Fill(double &buffer[], int line, int last) {
    const int rows = ArraySize(Times);
    ArrayInitialize(buffer, EMPTY_VALUE);
    PlotIndexSetInteger(line, PLOT_SHIFT, rows);
    // The shift counts bars, so the bands pass a weekend as the chart does.
    for (int row = 0; row < rows; row++)
        if (last - rows + 1 + row >= 0)
            buffer[last - rows + 1 + row] = Values[row * LINES + line];
}

int OnInit() {
    SetIndexBuffer(0, Line05, INDICATOR_DATA);
    SetIndexBuffer(1, Line25, INDICATOR_DATA);
    SetIndexBuffer(2, Line50, INDICATOR_DATA);
    SetIndexBuffer(3, Line75, INDICATOR_DATA);
    SetIndexBuffer(4, Line95, INDICATOR_DATA);
    const string labels[] = {"5%", "25%", "Median", "75%", "95%"};
    for (int line = 0; line < LINES; line++) {
        PlotIndexSetInteger(line, PLOT_DRAW_TYPE, DRAW_LINE);
        PlotIndexSetInteger(line, PLOT_LINE_COLOR, clrDodgerBlue);
        PlotIndexSetInteger(line, PLOT_LINE_STYLE, line % 4 == 0 ? STYLE_DOT : STYLE_SOLID);
        PlotIndexSetInteger(line, PLOT_LINE_WIDTH, line == 2 ? 2 : 1);
        PlotIndexSetDouble(line, PLOT_EMPTY_VALUE, EMPTY_VALUE);
        PlotIndexSetString(line, PLOT_LABEL, labels[line]);
    }
    return INIT_SUCCEEDED;
}

void OnDeinit(const int reason) { Comment(""); }

int OnCalculate(const int rates_total, const int prev_calculated, const datetime &time[],
                const double &open[], const double &high[], const double &low[],
                const double &close[], const long &tick_volume[], const long &volume[],
                const int &spread[]) {
    const long version = FileGetInteger(BandsFile, FILE_MODIFY_DATE, false);
    if (rates_total == prev_calculated && version == DrawnVersion)
        return rates_total;
    DrawnVersion = version;
    ArrayResize(Times, 0);
    string fault = "is not in MQL5/Files";
    const int file = FileOpen(BandsFile, FILE_READ | FILE_SHARE_READ | FILE_TXT | FILE_ANSI);
    if (file != INVALID_HANDLE) {
        fault = ReadRows(file);
        FileClose(file);
    }
    Comment(fault == "" ? "" : BandsFile + " " + fault + ".");
    if (fault != "")
        ArrayResize(Times, 0);
    int last = rates_total - 1; // the bar before the forecast's first
    while (fault == "" && last >= 0 && time[last] >= Times[0])
        last--;
    Fill(Line05, 0, last);
    Fill(Line25, 1, last);
    Fill(Line50, 2, last);
    Fill(Line75, 3, last);
    Fill(Line95, 4, last);
    return rates_total;
}
