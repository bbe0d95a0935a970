// As much of MQL5 as our programs use, with the signatures of its reference. What a terminal or a
// broker would answer comes from terminal.py. A property has the type of the function that takes it.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>
using std::string;
using namespace std::string_literals;
typedef unsigned char uchar;
typedef long datetime;

template <class T> struct Array : std::vector<T> {
    using std::vector<T>::vector;
    T &operator[](long i) { return this->at(i); }
    const T &operator[](long i) const { return this->at(i); }
};
extern "C" {
double (*bridge)(const char *function, const char *text, double *numbers, int count);
char reply[1 << 12];
}
double ask(const char *function, string text, Array<double> &numbers) {
    return bridge(function, text.c_str(), numbers.data(), numbers.size());
}
template <class... N> double ask(const char *function, string text, N... values) {
    Array<double> numbers = {(double)values...};
    return ask(function, text, numbers);
}
template <class T> Array<T> resource(const char *path) {
    FILE *file = fopen(path, "rb");
    Array<T> values;
    for (T value; fread(&value, sizeof(T), 1, file);) values.push_back(value);
    fclose(file);
    return values;
}

enum { INIT_SUCCEEDED, INIT_FAILED, INVALID_HANDLE = -1, ONNX_USE_CPU_ONLY = 4, ONNX_NO_CONVERSION = 2 };
enum { FILE_READ = 1, FILE_WRITE = 2, FILE_TXT = 16, FILE_ANSI = 32, FILE_SHARE_READ = 128, FILE_COMMON = 4096 };
enum { ACCOUNT_TRADE_MODE_DEMO = 0, ACCOUNT_MARGIN_MODE_RETAIL_HEDGING = 2, POSITION_TYPE_BUY = 0, ORDER_REASON_EXPERT = 3 };
enum { SYMBOL_FILLING_FOK = 1, SYMBOL_FILLING_IOC = 2, TIME_DATE = 1, TIME_MINUTES = 2 };
enum { TRADE_RETCODE_PLACED = 10008, TRADE_RETCODE_DONE, TRADE_RETCODE_DONE_PARTIAL, TRADE_RETCODE_ERROR };
enum { TRADE_RETCODE_TIMEOUT = 10012, TRADE_RETCODE_NO_CHANGES = 10025, TRADE_RETCODE_CONNECTION = 10031 };
enum { PLOT_SHIFT, PLOT_DRAW_TYPE, PLOT_LINE_COLOR, PLOT_LINE_STYLE, PLOT_LINE_WIDTH, PLOT_EMPTY_VALUE, PLOT_LABEL };
enum { DRAW_LINE, STYLE_DOT, STYLE_SOLID, clrDodgerBlue, INDICATOR_DATA, FILE_MODIFY_DATE, SERIES_SYNCHRONIZED };
enum ENUM_TIMEFRAMES { PERIOD_H1 = 3600, PERIOD_H4 = 14400, PERIOD_MN1 = 2592000 };
enum ENUM_ORDER_TYPE { ORDER_TYPE_BUY, ORDER_TYPE_SELL };
enum ENUM_ORDER_TYPE_FILLING { ORDER_FILLING_FOK, ORDER_FILLING_IOC, ORDER_FILLING_RETURN };
enum ENUM_TRADE_REQUEST_ACTIONS { TRADE_ACTION_DEAL = 1, TRADE_ACTION_SLTP = 6, TRADE_ACTION_REMOVE = 8 };
#define EMPTY_VALUE DBL_MAX
#define _Symbol (ask("get", "_Symbol"), string(reply))
#define _Period ((ENUM_TIMEFRAMES)ask("get", "_Period"))
#define _Point ask("get", "_Point")
#define _Digits ((int)ask("get", "_Digits"))
#include "properties.h" // the functions such as SymbolInfoDouble, and their properties

struct MqlRates { datetime time; double open, high, low, close; long tick_volume; int spread; };
struct MqlTradeCheckResult { uint retcode; string comment; };
struct MqlTradeResult { uint retcode; string comment; };
struct MqlTradeRequest {
    ENUM_TRADE_REQUEST_ACTIONS action; ENUM_ORDER_TYPE type; ENUM_ORDER_TYPE_FILLING type_filling;
    ulong magic, order, position, deviation; string symbol; double volume, price, sl, tp;
};
uint request(const char *function, MqlTradeRequest &r) {
    return ask(function, r.symbol, r.action, r.type, r.type_filling, r.magic, r.order, r.position, r.volume, r.price, r.sl, r.tp);
}
bool OrderCheck(MqlTradeRequest &r, MqlTradeCheckResult &result) { return !(result.retcode = request(__func__, r)); }
bool OrderSend(MqlTradeRequest &r, MqlTradeResult &result) {
    result.retcode = request(__func__, r);
    return result.retcode >= TRADE_RETCODE_PLACED && result.retcode <= TRADE_RETCODE_DONE_PARTIAL;
}
bool OrderCalcProfit(ENUM_ORDER_TYPE, string, double lots, double from, double to, double &profit) {
    return (profit = ask(__func__, "", lots, from, to));
}
int CopyRates(string, ENUM_TIMEFRAMES, int start, int count, Array<MqlRates> &rates) {
    Array<double> n(7 * count + 1, start);
    rates.resize(ask(__func__, "", n));
    for (size_t i = 0, at = 0; i < rates.size(); i++, at += 7)
        rates[i] = {(datetime)n[at], n[at + 1], n[at + 2], n[at + 3], n[at + 4], (long)n[at + 5], (int)n[at + 6]};
    return rates.size();
}
bool OnnxRun(long, ulong, const Array<double> &first, const Array<double> &second, Array<double> &result) {
    Array<double> all = first;
    all.insert(all.end(), second.begin(), second.end());
    const bool is_done = ask(__func__, std::to_string(result.size()), all);
    std::copy_n(all.begin(), result.size(), result.begin());
    return is_done;
}
bool shape(const Array<ulong> &sizes) { Array<double> n(sizes.begin(), sizes.end()); return ask("shape", "", n); }
bool OnnxSetInputShape(long, long, const Array<ulong> &sizes) { return shape(sizes); }
bool OnnxSetOutputShape(long, long, const Array<ulong> &sizes) { return shape(sizes); }
long OnnxCreateFromBuffer(const Array<uchar> &, ulong) { return ask(__func__, ""); }
bool OnnxRelease(long) { return true; }

datetime TimeCurrent() { return ask(__func__, ""); }
datetime iTime(string, ENUM_TIMEFRAMES, int shift) { return ask(__func__, "", shift); }
int iBarShift(string, ENUM_TIMEFRAMES, datetime time) { return ask(__func__, "", time); }
long SeriesInfoInteger(string, ENUM_TIMEFRAMES, int) { return ask("get", "SERIES_SYNCHRONIZED"); }
int PeriodSeconds() { return _Period; }
int PositionsTotal() { return ask(__func__, ""); }
int OrdersTotal() { return ask(__func__, ""); }
int HistoryDealsTotal() { return ask(__func__, ""); }
ulong PositionGetTicket(int index) { return ask(__func__, "", index); }
ulong OrderGetTicket(int index) { return ask(__func__, "", index); }
ulong HistoryDealGetTicket(int index) { return ask(__func__, "", index); }
bool HistorySelect(datetime from, datetime to) { return ask(__func__, "", from, to); }
bool GlobalVariableGet(string name, double &value) { return !std::isnan(value = ask(__func__, name)); }
datetime GlobalVariableSet(string name, double value) { return ask(__func__, name, value); }
void GlobalVariablesFlush() {}
int GetLastError() { return 0; }
void Alert(string text) { ask(__func__, text); }
void Comment(string text) { ask("Alert", text); }

int FileOpen(string name, int flags) { return ask(__func__, name, flags); }
void FileClose(int file) { ask(__func__, "", file); }
void FileFlush(int) {}
bool FileSeek(int file, long offset, int origin) { return ask(__func__, "", file, offset, origin); }
ulong FileSize(int file) { return ask(__func__, "", file); }
bool FileIsEnding(int file) { return ask(__func__, "", file); }
uint FileWriteString(int file, string text) { return ask(__func__, text, file); }
string FileReadString(int file) { ask(__func__, "", file); return reply; }
long FileGetInteger(string name, int, bool) { return ask(__func__, name); }
bool SetIndexBuffer(int, Array<double> &, int) { return true; }
bool PlotIndexSetInteger(int line, int property, int value) { return ask(__func__, "", line, property, value); }
bool PlotIndexSetDouble(int, int, double) { return true; }
bool PlotIndexSetString(int, int, string) { return true; }

template <class T> int ArraySize(const Array<T> &a) { return a.size(); }
template <class T> int ArrayResize(Array<T> &a, int size) { a.resize(size); return size; }
int ArrayInitialize(Array<double> &a, double value) { std::fill(a.begin(), a.end(), value); return a.size(); }
int ArrayCopy(Array<double> &to, const Array<double> &from, int at, int start, int count) {
    to.resize(at + count);
    for (int i = 0; i < count; i++) to[at + i] = from[start + i];
    return count;
}
template <class T> void ZeroMemory(T &value) { value = {}; }
double MathAbs(double x) { return fabs(x); }
double MathCeil(double x) { return ceil(x); }
double MathFloor(double x) { return floor(x); }
double MathRound(double x) { return round(x); }
double MathMax(double a, double b) { return fmax(a, b); }
double MathMin(double a, double b) { return fmin(a, b); }
bool MathIsValidNumber(double x) { return std::isfinite(x); }
double NormalizeDouble(double x, int digits) { return round(x * pow(10, digits)) / pow(10, digits); }
string IntegerToString(long x) { return std::to_string(x); }
double StringToDouble(string text) { return atof(text.c_str()); }
datetime StringToTime(string text) { return ask(__func__, text); }
string TimeToString(datetime time, int) { ask(__func__, "", time); return reply; }
template <class... A> string StringFormat(string format, A... values) {
    snprintf(reply, sizeof reply, format.c_str(), values...);
    return reply;
}
int StringFind(string text, string part) { return text.find(part); }
string StringSubstr(string text, int start, int length) { return text.substr(start, length); }
int StringReplace(string &text, string old, string with) { std::replace(text.begin(), text.end(), old[0], with[0]); return 0; }
int StringSplit(string text, ushort separator, Array<string> &parts) {
    std::istringstream stream(text);
    for (string part; getline(stream, part, (char)separator);) parts.push_back(part);
    return parts.size();
}
