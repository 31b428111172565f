// The data path: ob1's descriptors, registrations and callbacks.

#include "openmpi/btl/module.h"
// Open MPI's configuration comes before its other headers.
#include <opal/mca/btl/base/base.h>

/// ob1 uses only the fields that are set here, so it needs no constructor.
struct descriptor {
    mca_btl_base_descriptor_t base;
    mca_btl_base_segment_t segment;
    struct mca_btl_base_endpoint_t* endpoint;
    void* message;
};

struct callback {
    mca_btl_base_rdma_completion_fn_t function;
    struct mca_btl_base_endpoint_t* endpoint;
    void* local;
    mca_btl_base_registration_handle_t* local_handle;
    void* context;
    void* data;
};

union note {
    struct descriptor descriptor;
    struct callback callback;
};

const size_t farside_btl_note_size = sizeof(union note);

/// The handle of memory that no peer will reach: the port registers it, if it must, as it is used.
static char local_only[FARSIDE_BTL_HANDLE_SIZE];

static struct farside_btl_peer* peer_of(struct mca_btl_base_endpoint_t* endpoint) {
    return (struct farside_btl_peer*)endpoint;
}

static mca_btl_base_descriptor_t* allocate(mca_btl_base_module_t* module,
                                           struct mca_btl_base_endpoint_t* endpoint, uint8_t order,
                                           size_t size, uint32_t flags) {
    (void)order;
    if (size > module->btl_max_send_size) return NULL;
    const struct farside_btl_message message = farside_btl_allocate(peer_of(endpoint), size);
    if (!message.id) return NULL;

    struct descriptor* descriptor = message.note;
    descriptor->segment.seg_addr.pval = message.data;
    descriptor->segment.seg_len = size;
    descriptor->endpoint = endpoint;
    descriptor->message = message.id;
    descriptor->base.des_segments = &descriptor->segment;
    descriptor->base.des_segment_count = 1;
    descriptor->base.des_cbfunc = NULL;
    descriptor->base.des_flags = flags;
    descriptor->base.order = MCA_BTL_NO_ORDER;
    return &descriptor->base;
}

static int release(mca_btl_base_module_t* module, mca_btl_base_descriptor_t* descriptor) {
    (void)module;
    farside_btl_release(((struct descriptor*)descriptor)->message);
    return OPAL_SUCCESS;
}

static mca_btl_base_descriptor_t* pack(mca_btl_base_module_t* module,
                                       struct mca_btl_base_endpoint_t* endpoint,
                                       opal_convertor_t* convertor, uint8_t order, size_t reserve,
                                       size_t* size, uint32_t flags) {
    const size_t room = module->btl_max_send_size - reserve;
    if (*size > room) *size = room;
    mca_btl_base_descriptor_t* descriptor =
        allocate(module, endpoint, order, reserve + *size, flags);
    if (!descriptor || *size == 0) return descriptor;

    mca_btl_base_segment_t* segment = descriptor->des_segments;
    struct iovec data = {(char*)segment->seg_addr.pval + reserve, *size};
    uint32_t count = 1;
    if (opal_convertor_pack(convertor, &data, &count, size) < 0) {
        release(module, descriptor);
        return NULL;
    }
    segment->seg_len = reserve + *size;
    return descriptor;
}

static int send_message(mca_btl_base_module_t* module, struct mca_btl_base_endpoint_t* endpoint,
                        mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) {
    (void)module, (void)endpoint;
    farside_btl_send(((struct descriptor*)descriptor)->message, tag,
                     descriptor->des_segments->seg_len);
    return OPAL_SUCCESS;
}

bool farside_btl_on_sent(void* note) {
    struct descriptor* descriptor = note;
    const bool ours = descriptor->base.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
    if (descriptor->base.des_cbfunc) {
        descriptor->base.des_cbfunc(&farside_btl_module, descriptor->endpoint, &descriptor->base,
                                    OPAL_SUCCESS);
    }
    return ours;
}

void farside_btl_on_message(uint8_t tag, const void* data, size_t size) {
    if (tag >= MCA_BTL_TAG_MAX) return;
    const mca_btl_active_message_callback_t* handler = &mca_btl_base_active_message_trigger[tag];
    if (!handler->cbfunc) return;

    mca_btl_base_segment_t segment = {.seg_addr.pval = (void*)data, .seg_len = size};
    mca_btl_base_descriptor_t descriptor;
    descriptor.des_segments = &segment;
    descriptor.des_segment_count = 1;
    handler->cbfunc(&farside_btl_module, tag, &descriptor, handler->cbdata);
}

static mca_btl_base_registration_handle_t* register_memory(mca_btl_base_module_t* module,
                                                           struct mca_btl_base_endpoint_t* endpoint,
                                                           void* start, size_t size,
                                                           uint32_t flags) {
    (void)module;
    // We offer no one-sided component a window: those register for any endpoint.
    if (endpoint == MCA_BTL_ENDPOINT_ANY) return NULL;
    // ob1 asks for no access for a put's source, and adds remote write to a get's destination.
    if (flags == 0 || (flags & MCA_BTL_REG_FLAG_LOCAL_WRITE)) return (void*)local_only;
    return farside_btl_expose(peer_of(endpoint), start, size);
}

static int deregister_memory(mca_btl_base_module_t* module,
                             mca_btl_base_registration_handle_t* handle) {
    (void)module;
    if ((void*)handle != local_only) farside_btl_deregister(handle);
    return OPAL_SUCCESS;
}

static int transfer(bool is_put, uint64_t remote, const void* remote_handle, size_t size,
                    struct callback callback) {
    const union note note = {.callback = callback};
    const struct farside_btl_transfer request = {is_put, callback.local, size,
                                                 remote, remote_handle,  &note};
    return farside_btl_start_transfer(peer_of(callback.endpoint), &request)
               ? OPAL_SUCCESS
               : OPAL_ERR_OUT_OF_RESOURCE;
}

static int put(mca_btl_base_module_t* module, struct mca_btl_base_endpoint_t* endpoint, void* local,
               uint64_t remote, mca_btl_base_registration_handle_t* local_handle,
               mca_btl_base_registration_handle_t* remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t function, void* context, void* data) {
    (void)module, (void)flags, (void)order;
    return transfer(true, remote, remote_handle, size,
                    (struct callback){function, endpoint, local, local_handle, context, data});
}

static int get(mca_btl_base_module_t* module, struct mca_btl_base_endpoint_t* endpoint, void* local,
               uint64_t remote, mca_btl_base_registration_handle_t* local_handle,
               mca_btl_base_registration_handle_t* remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t function, void* context, void* data) {
    (void)module, (void)flags, (void)order;
    return transfer(false, remote, remote_handle, size,
                    (struct callback){function, endpoint, local, local_handle, context, data});
}

void farside_btl_on_transferred(void* note, bool succeeded) {
    const struct callback* callback = note;
    callback->function(&farside_btl_module, callback->endpoint, callback->local,
                       callback->local_handle, callback->context, callback->data,
                       succeeded ? OPAL_SUCCESS : OPAL_ERROR);
}

mca_btl_base_module_t farside_btl_module = {
    .btl_alloc = allocate,
    .btl_free = release,
    .btl_prepare_src = pack,
    .btl_send = send_message,
    .btl_register_mem = register_memory,
    .btl_deregister_mem = deregister_memory,
    .btl_put = put,
    .btl_get = get,
    .btl_dump = mca_btl_base_dump,
};
