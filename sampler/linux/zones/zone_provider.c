#include "sampler/linux/zones/zone_provider.h"

#include "common/os/os.h"
#include "sampler/linux/zones/source.h"
#include "sampler/linux/zones/zone_server.h"

#include <unistd.h>

/* A poll may be early by POLL_SLACK_NS, so that it shares the wake-up of a process scan. */
constexpr uint64_t POLL_INTERVAL_NS = 12 * NS_PER_MS;
constexpr uint64_t POLL_SLACK_NS = 4 * NS_PER_MS;
constexpr uint32_t MAX_LIVE_SOURCES = 512;

struct zone_provider {
    struct observer observer;
    struct profile_builder *builder;
    struct target *target; /* nullptr between sampling intervals */
    struct zone_server server;
    struct cycle_scale scale;
    ARRAY(struct zone_source *) sources; /* oldest first */
    uint32_t last_serial;
    uint64_t due_ns;
    bool expects_frames, ignores_frames, has_reported_limit;
};

static struct zone_source *find_source_by_serial(const struct zone_provider *provider,
                                                 uint32_t serial)
{
    array_for_each(source, &provider->sources)
        if ((*source)->serial == serial)
            return *source;
    return nullptr;
}

static void add_region(void *context, pid_t pid, struct shared_region *region)
{
    struct zone_provider *provider = context;
    size_t live = 0;
    cycle_scale_update(&provider->scale);
    array_for_each(source, &provider->sources) {
        if ((*source)->reader.pid == (uint32_t)pid)
            zone_source_finish(*source);
        live += !(*source)->ended;
    }
    struct zone_reader reader = {.region = region,
                                 .builder = provider->builder,
                                 .scale = &provider->scale,
                                 .pid = (uint32_t)pid,
                                 .ignores_frames = provider->ignores_frames};
    struct zone_source *source = zone_source_create(reader, ++provider->last_serial);
    if (live >= MAX_LIVE_SOURCES) {
        if (provider->target && !provider->has_reported_limit)
            builder_add_note(provider->builder,
                             "too many processes had zones at once; some were not recorded");
        provider->has_reported_limit |= provider->target != nullptr;
        zone_source_destroy(source);
        return;
    }
    array_push(&provider->sources, source);
    if (provider->target)
        zone_source_attach(source, provider->target, false);
    else
        zone_reader_pause(&source->reader);
}

/* During a sampling interval, queued samples may refer to an ended source, so its destruction is
 * deferred. */
static void drop_ended_sources(struct zone_provider *provider)
{
    size_t kept = 0;
    array_for_each(source, &provider->sources) {
        if (!(*source)->ended) {
            provider->sources.items[kept++] = *source;
        } else if (provider->target) {
            zone_source_detach(*source);
            reclaim_retire(&provider->target->reclaimer, zone_source_destroy, *source);
        } else {
            zone_source_destroy(*source);
        }
    }
    provider->sources.count = kept;
}

uint64_t zone_provider_poll(struct zone_provider *provider, bool woken)
{
    uint64_t now_ns = get_monotonic_ns();
    if (!woken && now_ns + POLL_SLACK_NS < provider->due_ns)
        return provider->due_ns;
    zone_server_poll(&provider->server, now_ns, add_region, provider);
    array_for_each(each, &provider->sources) {
        struct zone_source *source = *each;
        if (source->ended)
            continue;
        struct shared_region *region = source->reader.region;
        uint32_t syncs = LOAD_ACQUIRE(region->syncs_requested);
        cycle_scale_update(&provider->scale);
        zone_source_poll(source);
        if (syncs != LOAD(region->syncs_completed)) {
            zone_source_refresh_mappings(source);
            STORE_RELEASE(region->syncs_completed, syncs);
        }
    }
    if (!provider->target)
        drop_ended_sources(provider);
    provider->expects_frames &= !provider->builder->events.frames.count;
    bool busy = provider->sources.count || zone_server_has_pending_clients(&provider->server);
    return provider->due_ns = busy ? now_ns + POLL_INTERVAL_NS : NEVER;
}

static void handle_process_changed(struct observer *observer, struct target_process *process)
{
    struct zone_provider *provider = (struct zone_provider *)observer;
    const struct address_space *map = process->address_space;
    const struct zone_source *source = get_process_source(process);
    if (!map || (source && !source->ended))
        return;
    array_for_each(region, &map->regions)
        if (path_is_libcsamp(region->mapping.path)) {
            zone_server_request_region(&provider->server, process->pid,
                                       process_find_live_tid(process));
            provider->due_ns = 0;
            return;
        }
}

static void handle_before_flush(struct observer *observer, uint64_t)
{
    struct zone_provider *provider = (struct zone_provider *)observer;
    zone_provider_poll(provider, true);
    array_for_each(source, &provider->sources) {
        if ((*source)->ended)
            continue;
        cycle_scale_update(&provider->scale);
        zone_reader_flush(&(*source)->reader, (*source)->is_stopping);
    }
    provider->expects_frames &= !provider->builder->events.frames.count;
    drop_ended_sources(provider);
}

static void handle_stop(struct observer *observer)
{
    struct zone_provider *provider = (struct zone_provider *)observer;
    array_for_each(source, &provider->sources)
        (*source)->is_stopping = true;
}

static void end_sampling_interval(struct observer *observer)
{
    struct zone_provider *provider = (struct zone_provider *)observer;
    array_for_each(source, &provider->sources)
        zone_source_detach(*source);
    provider->target = nullptr;
}

static uint64_t get_zone_token(struct observer *, struct target_thread *thread)
{
    return zone_source_get_token(thread);
}

static zone_id resolve_zone_token(struct observer *observer, struct target_thread *thread,
                                  uint64_t token)
{
    struct zone_provider *provider = (struct zone_provider *)observer;
    struct zone_source *source = find_source_by_serial(provider, token >> 32);
    return source ? zone_reader_intern_zone(
                        &source->reader, (uint32_t)token,
                        builder_intern_thread(provider->builder, &thread->recorded))
                  : 0;
}

static zone_id find_zone_at(struct observer *, struct target_thread *thread, uint64_t time_ns)
{
    return zone_source_find_zone_at(thread, time_ns);
}

struct observer *zone_provider_create_observer(struct zone_provider *provider,
                                               struct target *target, bool is_preexisting)
{
    /* Pending data predates this sampling interval. */
    if (is_preexisting)
        zone_provider_poll(provider, true);
    provider->target = target;
    zone_source_register_slot(target);
    cycle_scale_update(&provider->scale);
    array_for_each(source, &provider->sources)
        zone_source_attach(*source, target, is_preexisting);
    return &provider->observer;
}

struct zone_provider *zone_provider_create(const struct options *options,
                                           struct profile_builder *builder)
{
    static const struct observer_ops ops = {.process_changed = handle_process_changed,
                                            .before_flush = handle_before_flush,
                                            .stop = handle_stop,
                                            .destroy = end_sampling_interval,
                                            .read_zone_token = get_zone_token,
                                            .resolve_zone_token = resolve_zone_token,
                                            .find_zone_at = find_zone_at};
    struct zone_provider *provider = allocate(1, sizeof *provider);
    provider->observer.ops = &ops;
    provider->builder = builder;
    provider->expects_frames = options->frames && !options->quiet;
    provider->ignores_frames = options->frame_function != nullptr;
    cycle_scale_init(&provider->scale);
    zone_server_init(&provider->server, options->command ? getpid() : (pid_t)options->pid);
    if (!options->command)
        zone_server_request_region(&provider->server, (pid_t)options->pid, (pid_t)options->pid);
    if (provider->expects_frames && !options->command &&
        !zone_server_has_pending_clients(&provider->server)) {
        log_message("--frames cannot hook a running process; use `csamp run --frames` or "
                    "--frames-at FUNCTION, or have the game "
                    "call CSAMP_FRAME()");
        provider->expects_frames = false;
    }
    return provider;
}

int zone_provider_get_fd(const struct zone_provider *provider)
{
    return provider->server.listener_fd;
}

void zone_provider_destroy(struct zone_provider *provider)
{
    if (!provider)
        return;
    if (provider->expects_frames && provider->scale.now.ns != provider->scale.origin.ns)
        log_message(
            "no frames were found; --frames detects dynamically linked SDL, GLX, EGL and Vulkan, "
            "and --frames-at FUNCTION or CSAMP_FRAME() marks any others");
    zone_server_deinit(&provider->server);
    array_for_each(source, &provider->sources)
        zone_source_destroy(*source);
    array_deinit(&provider->sources);
    free(provider);
}
