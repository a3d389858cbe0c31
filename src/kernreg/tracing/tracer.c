// This library records every kernel, copy and memset of a process, through NVIDIA's CUPTI.
//
// The CUDA driver loads it (CUDA_INJECTION64_PATH) into each process that uses a GPU. The process
// then gets a folder in KERNREG_TRACE, whose files records.py reads.
//
// CUPTI serves one client at a time, and the program may run a profiler of its own: the "guest".
// So this library is also preloaded. It intercepts the guest's calls to CUPTI, and forwards
// CUPTI's records and callbacks to the guest.
//
// The few types and constants of CUPTI are declared here, so that it builds without CUDA's headers.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { COPY = 1, FILL = 2, KERNEL = 10, PEER_COPY = 22 };  // CUpti_ActivityKind
// These are CUPTI's callback domains and callback ids.
enum { DRIVER = 1, RESOURCE = 3, PROFILER_START = 308, PROFILER_STOP = 309, MODULE_LOADED = 6 };
enum { FORCED = 1, NOT_INITIALIZED = 15, SECOND = 1000000000 };
// This odd size tells the tracer's buffers from the guest's.
enum { BUFFER_SIZE = (1 << 20) + 104 };
// A hash table numbers each distinct kernel and launch size. Once it is half full, new entries
// leave out their grids, so that only new names can fill it further.
enum { SLOTS = 1 << 17 };

// These fields have had the same offsets in CUPTI's records since CUDA 9.
typedef struct {
    uint32_t kind;
    uint16_t cache, registers;
    uint64_t partitions, start, end, completed;
    uint32_t device, context, stream, grid[3], block[3], shared[2], local[2], correlation;
    uint64_t grid_id;
    const char *name;
} KernelRecord;
typedef struct {
    uint32_t kind;
    uint8_t direction, unused[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream, correlation, peers[3], peer_correlation;
} TransferRecord;
typedef struct { uint32_t on_exit; void *unused[5]; uint32_t context; void *data; uint32_t correlation; } Call;
typedef struct { void *context, *stream; struct { uint32_t id; size_t size; char *cubin; } *module; } Resource;

typedef struct { uint32_t device, registers, shared, grid[3], block[3]; } Sizes;
typedef struct { char *name; Sizes sizes; uint32_t number; } Slot;
typedef struct { uint64_t start, end; uint32_t number, correlation; } Launch;

typedef void Callback(void *, int, uint32_t, const void *);
typedef void Give(uint8_t **, size_t *, size_t *);
typedef void Take(void *, uint32_t, uint8_t *, size_t, size_t);

static struct {
    Callback *callback;
    void *data;
    Give *give;
    Take *take;
    volatile int is_tracing;
    uint64_t (*clock)(void), first_tick, first_nanosecond;
} guest;
static const int KINDS[] = {COPY, FILL, KERNEL, PEER_COPY};
static void *cupti, *subscriber;
static int folder = -1, launches, notes, cubins;
static sem_t ending;
static volatile int has_ended;
static pid_t owner;
static Slot *table;
static uint32_t known;
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

// Every argument to CUPTI fits in a register, so one signature serves for all of its functions.
#define CUPTI(name, ...) call_cupti("cupti" #name, (uintptr_t[4]){__VA_ARGS__})
#define WORD(pointer) (uintptr_t)(pointer)
static int call_cupti(const char *name, uintptr_t *a) {
    int (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t) = cupti ? dlsym(cupti, name) : NULL;
    return function ? function(a[0], a[1], a[2], a[3]) : NOT_INITIALIZED;
}

static int create(const char *name) {
    return openat(folder, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

// A file named `full` tells records.py that the trace is incomplete.
static void save(int file, const void *data, size_t size) {
    if (write(file, data, size) != (ssize_t)size) close(create("full"));
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

// Returns the number of a kernel with these sizes. A new one is also written to `notes`.
static uint32_t number_of(const char *name, Sizes sizes) {
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) hash = hash * 33 + *at;
    for (size_t at = 0; at < sizeof sizes; at++) hash = hash * 33 + ((uint8_t *)&sizes)[at];
    for (hash *= 2654435761u, hash >>= 15;; hash++) {
        Slot *slot = &table[hash % SLOTS];
        if (slot->name) {
            if (memcmp(&slot->sizes, &sizes, sizeof sizes) || strcmp(slot->name, name)) continue;
            return slot->number;
        }
        if (known >= SLOTS / 2 && sizes.grid[0]) {
            memset(sizes.grid, 0, sizeof sizes.grid);
            return number_of(name, sizes);
        }
        if (known == SLOTS - 1) return close(create("full")), 0;
        *slot = (Slot){strdup(name), sizes, known++};
        uint32_t *grid = sizes.grid, *block = sizes.block;
        dprintf(notes, "kernel %u %u %u %u %u %u %u %u %u %s\n", sizes.device, sizes.registers,
                sizes.shared, grid[0], grid[1], grid[2], block[0], block[1], block[2], name);
        return slot->number;
    }
}

static Launch of_kernel(const KernelRecord *k) {
    Sizes sizes = {k->device, k->registers, k->shared[0] + k->shared[1], {0}, {0}};
    memcpy(sizes.grid, k->grid, sizeof k->grid), memcpy(sizes.block, k->block, sizeof k->block);
    return (Launch){k->start, k->end, number_of(k->name ? k->name : "?", sizes), k->correlation};
}

static Launch of_transfer(const TransferRecord *t) {
    const char *copy = t->direction == 1 ? "Memcpy HtoD" : t->direction == 2 ? "Memcpy DtoH" : "Memcpy DtoD";
    uint32_t number = number_of(t->kind == FILL ? "Memset" : copy, (Sizes){.device = t->device});
    return (Launch){t->start, t->end, number, t->kind == PEER_COPY ? t->peer_correlation : t->correlation};
}

// CUPTI calls `give` for an empty buffer, and `take` with a filled one.
static void give(uint8_t **buffer, size_t *size, size_t *most_records) {
    if (guest.is_tracing && guest.give) return guest.give(buffer, size, most_records);
    *buffer = malloc(*size = BUFFER_SIZE), *most_records = 0;
}

static void take(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    int (*next)(uint8_t *, size_t, uint32_t **) = dlsym(cupti, "cuptiActivityGetNextRecord");
    Launch *found = malloc(used + sizeof *found), *end = found;
    double tick = guest.clock ? (double)(now() - guest.first_nanosecond) / (guest.clock() - guest.first_tick) : 0;
    pthread_mutex_lock(&writing);
    for (uint32_t *record = NULL; next(buffer, used, &record) == 0;) {
        if (*record == KERNEL) *end = of_kernel((void *)record);
        else if (*record == COPY || *record == FILL || *record == PEER_COPY) *end = of_transfer((void *)record);
        else continue;
        if (!end->start || end->end < end->start) continue;  // The launch had not run yet.
        if (guest.clock) {
            end->start = guest.first_nanosecond + (int64_t)((int64_t)(end->start - guest.first_tick) * tick);
            end->end = guest.first_nanosecond + (int64_t)((int64_t)(end->end - guest.first_tick) * tick);
        }
        end++;
    }
    save(launches, found, (end - found) * sizeof *found);
    size_t dropped = 0;
    CUPTI(ActivityGetNumDroppedRecords, WORD(context), stream, WORD(&dropped));
    if (dropped) dprintf(notes, "untraced CUPTI has dropped %zu records\n", dropped);
    pthread_mutex_unlock(&writing);
    free(found);
    if (size == BUFFER_SIZE) free(buffer);
    else guest.take(context, stream, buffer, size, used);
}

static void on_event(void *unused, int domain, uint32_t event, const void *data) {
    if (domain == RESOURCE && event == MODULE_LOADED) {
        char name[32];
        snprintf(name, sizeof name, "%d.cubin", __atomic_fetch_add(&cubins, 1, __ATOMIC_RELAXED));
        int file = create(name);
        save(file, ((Resource *)data)->module->cubin, ((Resource *)data)->module->size);
        close(file);
    } else if (domain == DRIVER && (event == PROFILER_START || event == PROFILER_STOP)) {
        const Call *call = data;
        if (!call->on_exit) dprintf(notes, "%s %u %lu\n", event == PROFILER_START ? "start" : "stop", call->correlation, now());
    } else if (guest.callback) {
        guest.callback(guest.data, domain, event, data);
    }
}

static void listen(void) {
    CUPTI(EnableCallback, 1, WORD(subscriber), RESOURCE, MODULE_LOADED);
    CUPTI(EnableCallback, 1, WORD(subscriber), DRIVER, PROFILER_START);
    CUPTI(EnableCallback, 1, WORD(subscriber), DRIVER, PROFILER_STOP);
}

static int enable(const char *function) {
    int status = 0;
    for (size_t at = 0; at < sizeof KINDS / sizeof *KINDS && !status; at++)
        status = call_cupti(function, (uintptr_t[4]){KINDS[at]});
    return status;
}

static void flush(void) { CUPTI(ActivityFlushAll, FORCED); }

// A server may kill its children, so the records are flushed ten times a second. That pauses while
// a guest is tracing, because a guest has few buffers and half-empty ones would use them up.
static void *keep_flushing(void *unused) {
    for (;;) {
        uint64_t next = now() + SECOND / 10;
        if (!sem_timedwait(&ending, &(struct timespec){next / SECOND, next % SECOND})) break;
        if (!guest.is_tracing) CUPTI(ActivityFlushAll, 0);
    }
    flush(), has_ended = 1;
    return NULL;
}

// The thread blocks all signals, so that they reach the program's own threads.
static void start_flushing(void) {
    pthread_t thread;
    sigset_t all, usual;
    sem_init(&ending, 0, 0);
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &usual);
    if (pthread_create(&thread, NULL, keep_flushing, NULL)) dprintf(notes, "untraced no thread could be started\n");
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

// A signal handler may call this while CUPTI holds a lock. So the flushing thread does the last
// flush, and this waits for it for at most five seconds.
static void finish(void) {
    if (getpid() != owner) return;  // A forked child has none of CUPTI's threads.
    sem_post(&ending);
    for (int tries = 0; tries < 5000 && !has_ended; tries++) poll(NULL, 0, 1);
}

// KERNREG_CUPTI lists the copies of CUPTI to try. A copy that is already loaded is preferred.
static void *load_cupti(void) {
    void *library = NULL;
    char name[32], *paths = strdup(getenv("KERNREG_CUPTI") ? getenv("KERNREG_CUPTI") : ""), *rest = paths;
    for (int major = 11; major < 30 && !library; major++)
        snprintf(name, sizeof name, "libcupti.so.%d", major), library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    for (char *path; !library && (path = strsep(&rest, "\n"));)
        library = *path ? dlopen(path, RTLD_NOW) : NULL;
    free(paths);
    return library;
}

static void attach(void) {
    static int has_begun;
    if (__atomic_exchange_n(&has_begun, 1, __ATOMIC_SEQ_CST)) return;
    char path[4096];
    snprintf(path, sizeof path, "%s/XXXXXX", getenv("KERNREG_TRACE") ? getenv("KERNREG_TRACE") : "/dev/null");
    if (mkdtemp(path)) folder = open(path, O_DIRECTORY | O_CLOEXEC);
    launches = create("launches"), notes = create("notes"), table = calloc(SLOTS, sizeof *table);
    if (!(cupti = load_cupti())) return (void)dprintf(notes, "untraced libcupti was not found\n");

    int status = CUPTI(Subscribe, WORD(&subscriber), WORD(on_event), 0);
    status = status ? status : CUPTI(ActivityRegisterCallbacks, WORD(give), WORD(take));
    status = status ? status : enable("cuptiActivityEnable");
    if (status) {
        const char *reason = "an error";
        CUPTI(GetResultString, status, WORD(&reason));
        return (void)dprintf(notes, "untraced CUPTI answers with %s\n", reason);
    }
    listen();
    start_flushing();
    owner = getpid();
    atexit(finish);
}

int InitializeInjection(void) { return attach(), 1; }

// Python's multiprocessing ends its children with _exit, which runs no exit handler.
void _exit(int status) {
    finish();
    for (;;) syscall(SYS_exit_group, status);
}

// The functions below intercept a guest's calls to CUPTI.

int cuptiSubscribe(void **handle, Callback *callback, void *data) {
    attach();
    guest.data = data, guest.callback = callback, *handle = subscriber;
    return subscriber ? 0 : NOT_INITIALIZED;
}

int cuptiUnsubscribe(void *handle) { return guest.callback = NULL, 0; }

int cuptiFinalize(void) { return guest.is_tracing = 0; }

int cuptiEnableDomain(uint32_t on, void *handle, int domain) {
    int status = CUPTI(EnableDomain, on, WORD(handle), domain);
    return listen(), status;
}

int cuptiActivityRegisterCallbacks(Give *own_give, Take *own_take) {
    attach();
    return guest.take = own_take, guest.give = own_give, 0;
}

int cuptiActivityEnable(int kind) {
    attach();
    if (!guest.is_tracing) flush(), guest.is_tracing = 1;
    return CUPTI(ActivityEnable, kind);
}

int cuptiActivityDisable(int kind) {
    if (kind == KERNEL) guest.is_tracing = 0;
    for (size_t at = 0; at < sizeof KINDS / sizeof *KINDS; at++)
        if (kind == KINDS[at]) return 0;
    return CUPTI(ActivityDisable, kind);
}

// torch has CUPTI stamp records with the CPU's cycle counter. `take` converts that to nanoseconds.
int cuptiActivityRegisterTimestampCallback(uint64_t (*clock)(void)) {
    attach();
    if (guest.clock) return 0;
    enable("cuptiActivityDisable"), flush();
    int status = CUPTI(ActivityRegisterTimestampCallback, WORD(clock));
    if (!status) guest.first_tick = clock(), guest.first_nanosecond = now(), guest.clock = clock;
    enable("cuptiActivityEnable");
    return status;
}
