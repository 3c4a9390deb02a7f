#include <algorithm>
#include <climits>
#include <istream>
#include <string_view>

namespace {

/* Reaches the protected members of any stream's buffer. */
struct Buffer : std::streambuf {
  static std::string_view unread(std::streambuf &buffer) {
    const char *next = (buffer.*&Buffer::gptr)(), *end = (buffer.*&Buffer::egptr)();
    return {next, std::min<size_t>(end - next, INT_MAX)};
  }

  static void skip(std::streambuf &buffer, int count) { (buffer.*&Buffer::gbump)(count); }
};

std::ios::iostate read_line(std::streambuf &buffer, std::string &line, char delimiter) {
  for (line.clear();;) {
    std::string_view part = Buffer::unread(buffer);
    part = part.substr(0, part.find(delimiter));
    line.append(part), Buffer::skip(buffer, part.size());
    // This takes the delimiter, or else refills the buffer.
    int next = buffer.sbumpc();
    if (next == std::char_traits<char>::eof())
      return line.empty() ? std::ios::eofbit | std::ios::failbit : std::ios::eofbit;
    if (static_cast<char>(next) == delimiter) return std::ios::goodbit;
    line.push_back(next);
  }
}

}  // namespace

std::istream &__offhost_getline(std::istream &stream, std::string &line, char delimiter) {
  if (!std::istream::sentry(stream, true)) return stream;
  std::ios::iostate state;
  try {
    state = read_line(*stream.rdbuf(), line, delimiter);
  } catch (...) {
    stream.__set_badbit_and_consider_rethrow();
    return stream;
  }
  stream.setstate(state);
  return stream;
}
