/* A Vulkan layer that reports each vkQueuePresentKHR. It uses Vulkan's headers, but does not link
 * the loader. */
#include "libcsamp/present.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

/* The next layer's entry points for one instance or device. */
struct dispatch_table {
    VkInstance instance;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr;
    PFN_vkGetDeviceProcAddr get_device_proc_addr;
    PFN_vkQueuePresentKHR queue_present;
};

struct dispatch_entry {
    struct dispatch_entry *next;
    const void *key;
    struct dispatch_table table;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct dispatch_entry *entries;

/* The loader stores the same first word in a handle and in every handle derived from it. */
static const void *get_dispatch_key(const void *handle)
{
    return *(const void *const *)handle;
}

static struct dispatch_entry *find_entry_locked(const void *handle)
{
    struct dispatch_entry *entry = entries;
    while (entry && entry->key != get_dispatch_key(handle))
        entry = entry->next;
    return entry;
}

/* Returns a zeroed table if `handle` is nullptr or unknown. */
static struct dispatch_table get_dispatch_table(const void *handle)
{
    pthread_mutex_lock(&lock);
    const struct dispatch_entry *entry = handle ? find_entry_locked(handle) : nullptr;
    struct dispatch_table table = entry ? entry->table : (struct dispatch_table){};
    pthread_mutex_unlock(&lock);
    return table;
}

/* An existing entry with the same key belongs to a destroyed object, and is replaced. */
static VkResult set_dispatch_table(const void *handle, struct dispatch_table table)
{
    pthread_mutex_lock(&lock);
    struct dispatch_entry *entry = find_entry_locked(handle);
    if (!entry && (entry = malloc(sizeof *entry))) {
        *entry = (struct dispatch_entry){.next = entries, .key = get_dispatch_key(handle)};
        entries = entry;
    }
    if (entry)
        entry->table = table;
    pthread_mutex_unlock(&lock);
    return entry ? VK_SUCCESS : VK_ERROR_OUT_OF_HOST_MEMORY;
}

/* Removes this layer's link from the loader's chain and returns it, or returns nullptr. */
static const VkLayerInstanceLink *pop_instance_link(const VkInstanceCreateInfo *info)
{
    for (const VkBaseInStructure *item = info->pNext; item; item = item->pNext) {
        VkLayerInstanceCreateInfo *chain = (VkLayerInstanceCreateInfo *)item;
        if (item->sType == VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO &&
            chain->function == VK_LAYER_LINK_INFO) {
            const VkLayerInstanceLink *link = chain->u.pLayerInfo;
            chain->u.pLayerInfo = link->pNext;
            return link;
        }
    }
    return nullptr;
}

static const VkLayerDeviceLink *pop_device_link(const VkDeviceCreateInfo *info)
{
    for (const VkBaseInStructure *item = info->pNext; item; item = item->pNext) {
        VkLayerDeviceCreateInfo *chain = (VkLayerDeviceCreateInfo *)item;
        if (item->sType == VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO &&
            chain->function == VK_LAYER_LINK_INFO) {
            const VkLayerDeviceLink *link = chain->u.pLayerInfo;
            chain->u.pLayerInfo = link->pNext;
            return link;
        }
    }
    return nullptr;
}

static VKAPI_ATTR VkResult VKAPI_CALL create_instance(const VkInstanceCreateInfo *info,
                                                      const VkAllocationCallbacks *allocator,
                                                      VkInstance *instance)
{
    const VkLayerInstanceLink *link = pop_instance_link(info);
    if (!link)
        return VK_ERROR_INITIALIZATION_FAILED;
    struct dispatch_table table = {.get_instance_proc_addr = link->pfnNextGetInstanceProcAddr};
    auto create = (PFN_vkCreateInstance)table.get_instance_proc_addr(nullptr, "vkCreateInstance");
    VkResult result = create(info, allocator, instance);
    if (result != VK_SUCCESS)
        return result;
    table.instance = *instance;
    return set_dispatch_table(*instance, table);
}

static VKAPI_ATTR VkResult VKAPI_CALL create_device(VkPhysicalDevice physical_device,
                                                    const VkDeviceCreateInfo *info,
                                                    const VkAllocationCallbacks *allocator,
                                                    VkDevice *device)
{
    const VkLayerDeviceLink *link = pop_device_link(info);
    if (!link)
        return VK_ERROR_INITIALIZATION_FAILED;
    struct dispatch_table table = {.get_device_proc_addr = link->pfnNextGetDeviceProcAddr};
    auto create = (PFN_vkCreateDevice)link->pfnNextGetInstanceProcAddr(
        get_dispatch_table(physical_device).instance, "vkCreateDevice");
    VkResult result = create(physical_device, info, allocator, device);
    if (result != VK_SUCCESS)
        return result;
    table.queue_present =
        (PFN_vkQueuePresentKHR)table.get_device_proc_addr(*device, "vkQueuePresentKHR");
    return set_dispatch_table(*device, table);
}

/* csamp-report matches this function's name: see preload.c. */
static VKAPI_ATTR VkResult VKAPI_CALL csamp_hooked_present(VkQueue queue,
                                                           const VkPresentInfoKHR *info)
{
    PFN_vkQueuePresentKHR queue_present = get_dispatch_table(queue).queue_present;
    if (!queue_present)
        return VK_ERROR_INITIALIZATION_FAILED;
    csamp_present_begin_(true);
    VkResult result = queue_present(queue, info);
    csamp_present_end_(true);
    return result;
}

EXPORTED VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL
csamp_vulkan_get_device_proc_addr(VkDevice device, const char *name)
{
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)csamp_vulkan_get_device_proc_addr;
    struct dispatch_table table = get_dispatch_table(device);
    if (table.queue_present && strcmp(name, "vkQueuePresentKHR") == 0)
        return (PFN_vkVoidFunction)csamp_hooked_present;
    return table.get_device_proc_addr ? table.get_device_proc_addr(device, name) : nullptr;
}

EXPORTED VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL
csamp_vulkan_get_instance_proc_addr(VkInstance instance, const char *name)
{
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)csamp_vulkan_get_instance_proc_addr;
    if (strcmp(name, "vkGetDeviceProcAddr") == 0)
        return (PFN_vkVoidFunction)csamp_vulkan_get_device_proc_addr;
    if (strcmp(name, "vkCreateInstance") == 0)
        return (PFN_vkVoidFunction)create_instance;
    if (strcmp(name, "vkCreateDevice") == 0)
        return (PFN_vkVoidFunction)create_device;
    struct dispatch_table table = get_dispatch_table(instance);
    return table.get_instance_proc_addr ? table.get_instance_proc_addr(instance, name) : nullptr;
}
