#include "cuda_ops/runtime/parallel_copy.h"

#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "engine/values/shape.h"

namespace ortx::test {
namespace {

using Bytes = std::vector<std::byte>;
constexpr int64_t kMiB = 1 << 20;

// It repeats every 251 bytes, which no chunk is a multiple of, and has no zeros.
Bytes pattern(int64_t size, int seed) {
  Bytes bytes(size);
  for (int64_t i = 0; i < std::min<int64_t>(size, 251); ++i) bytes[i] = static_cast<std::byte>((i + seed) % 251 + 1);
  for (int64_t filled = 251; filled < size; filled *= 2)
    std::memcpy(&bytes[filled], bytes.data(), std::min<int64_t>(filled, size - filled));
  return bytes;
}

// To an odd address, between two bytes that must stay as they are.
bool copies_exactly(int64_t size, int seed = 0) {
  const Bytes from = pattern(size, seed);
  Bytes to(size + 2);
  {
    const cuda::ParallelCopy copy(&to[1], from.data(), size);
  }
  return (size == 0 || std::memcmp(from.data(), &to[1], size) == 0) && to.front() == std::byte{} &&
         to.back() == std::byte{};
}

// Only the destructor copies on this thread, so whatever arrives before it is the workers' doing.
bool workers_copy_by_themselves() {
  const Bytes from = pattern(kMiB, 0);
  Bytes to(kMiB);
  const volatile std::byte& last = to.back();
  const cuda::ParallelCopy copy(to.data(), from.data(), kMiB);
  for (int waits = 0; last != from.back() && waits < 20'000; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  return last == from.back();
}

TEST_CASE("a parallel copy moves every byte and no other") {
  for (const int64_t size : Ints{0, 1, kMiB / 4 - 1, kMiB / 4, kMiB / 4 + 1, kMiB - 1, kMiB, 3 * kMiB + 7})
    CHECK_MESSAGE(copies_exactly(size), size);
}

TEST_CASE("more threads may copy at once than the workers have room for") {
  std::vector<std::future<bool>> threads(24);
  int seed = 0;
  for (std::future<bool>& thread : threads)
    thread = std::async(std::launch::async, [seed = ++seed] {
      bool right = true;
      for (int64_t round = 0; round < 8; ++round) right &= copies_exactly(kMiB / 4 + round * 40'001, seed);
      return right;
    });
  for (std::future<bool>& thread : threads) CHECK(thread.get());

  const Bytes from = pattern(kMiB / 4, 0);
  std::vector<Bytes> targets(24, Bytes(from.size()));
  std::vector<std::optional<cuda::ParallelCopy>> open(targets.size());
  for (size_t i = 0; i < open.size(); ++i) open[i].emplace(targets[i].data(), from.data(), std::ssize(from));
  open.clear();
  for (const Bytes& target : targets) CHECK(std::memcmp(target.data(), from.data(), from.size()) == 0);
}

TEST_CASE("copy workers wake from their sleep, and a forked child gets its own") {
  CHECK(copies_exactly(kMiB));
  std::this_thread::sleep_for(std::chrono::milliseconds{50});
  CHECK(workers_copy_by_themselves());

  const pid_t child = fork();
  if (child == 0) _exit(workers_copy_by_themselves() && copies_exactly(kMiB) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

}  // namespace
}  // namespace ortx::test
