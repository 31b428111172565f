#pragma once

// What lies between the two halves of the bridge, which presents one of Farside's BTLs to Open MPI.
// component.c and module.c speak Open MPI's interface; entry.cpp and what it calls
// drive a btl::Port. Each mca_btl_NAME.so has its own copy of both, and so one bridge.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The size of what ob1 sends to a peer for it to reach registered memory.
enum { FARSIDE_BTL_HANDLE_SIZE = 256 };

struct farside_btl_peer;

struct farside_btl_settings {
    const char* name;
    uint64_t process;  ///< its job in the upper half, its rank in the lower
    size_t ranks;
    size_t ranks_on_node;
    size_t local_rank;
    bool single_node;
    bool threaded;
    bool speaks_for_node;  ///< so that a node complains once, not once for each rank
    size_t note_size;      ///< of the room that each operation has for the C half's own use
};

struct farside_btl_offer {
    int priority;
    size_t max_message;
    bool get;
    bool put;
    const void* address;
    size_t address_size;
};

struct farside_btl_process {
    uint64_t process;
    const char* node;
    const void* address;  ///< null if it published none
    size_t address_size;
    bool last_resort;  ///< no other BTL is left to try
};

struct farside_btl_message {
    void* id;  ///< null if there is no memory
    void* data;
    void* note;
};

struct farside_btl_transfer {
    bool is_put;
    void* local;
    size_t size;
    uint64_t remote;
    const void* remote_handle;
    const void* note;
};

// The C++ half. All but the first nine are thread-safe, and may be called from callbacks.

void farside_btl_register_parameters(const char* name);
bool farside_btl_is_named(const char* name);
/// Whether the list also names a network BTL that ranks lower.
bool farside_btl_has_fallback(const char* name);
void farside_btl_warn_unused(const char* name, const char* pml);
/// Returns false, having said why, if the BTL can't be used. `offer` then has only its priority.
bool farside_btl_start(const struct farside_btl_settings* settings,
                       struct farside_btl_offer* offer);
void farside_btl_stop(void);
/// Names a neighbour in the connectivity check's tree: first each child, and then the parent.
void farside_btl_check_with(const void* address, size_t size, bool is_parent);
bool farside_btl_has_all_reports(void);
void farside_btl_end_check(bool works);

/// Null if the process is out of reach, or the bridge isn't running.
struct farside_btl_peer* farside_btl_connect(const struct farside_btl_process* process);
struct farside_btl_message farside_btl_allocate(struct farside_btl_peer* peer, size_t size);
void farside_btl_release(void* id);
/// farside_btl_on_sent() follows, from progress.
void farside_btl_send(void* id, uint8_t tag, size_t size);
/// A handle by which `peer` may reach the memory. Null where messages would serve better, or it
/// can't be registered.
void* farside_btl_expose(struct farside_btl_peer* peer, void* start, size_t size);
void farside_btl_deregister(void* handle);
/// farside_btl_on_transferred() follows, from progress, unless this returns false.
bool farside_btl_start_transfer(struct farside_btl_peer* peer,
                                const struct farside_btl_transfer* request);
int farside_btl_progress(void);

// The C half. These are called with no lock held.

void farside_btl_on_message(uint8_t tag, const void* data, size_t size);
/// Returns whether the message is to be released.
bool farside_btl_on_sent(void* note);
void farside_btl_on_transferred(void* note, bool succeeded);
/// Whether peers may have left, having no more to say or to hear.
bool farside_btl_job_is_ending(void);
void farside_btl_abort(void);

#ifdef __cplusplus
}
#endif
