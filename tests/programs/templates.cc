// C++ names: templates, operators, a lambda and an anonymous namespace.
#include <map>
#include <string>

#include "scene.h"

namespace
{
FRAME void park(const std::string &line)
{
    say(line.c_str());
    pause();
    KEEP_FRAME();
}
} // namespace

namespace pool
{
template <typename Task> struct Queue {
    FRAME bool operator<(int limit) const
    {
        auto task = [&](long extra) FRAME {
            park("ready");
            return limit + extra;
        };
        return task(1) > 2;
    }

    template <int Size> FRAME int operator()(const Task &task, double weight)
    {
        return (*this < Size) + static_cast<int>(task.size()) + static_cast<int>(weight);
    }
};
} // namespace pool

int main()
{
    pool::Queue<std::map<int, std::string>> queue;
    return queue.operator()<3>({}, 1.0) + 1;
}
