/* libSystem and the Objective-C runtime. */
#define _XOPEN_SOURCE 700
#define _DARWIN_C_SOURCE
#include "posix.h"

#include <Block.h>
#include <CommonCrypto/CommonCrypto.h>
#include <CommonCrypto/CommonRandom.h>
#include <copyfile.h>
#include <crt_externs.h>
#include <dispatch/dispatch.h>
#include <execinfo.h>
#include <fts.h>
#include <libkern/OSAtomic.h>
#include <libkern/OSCacheControl.h>
#include <libproc.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <mach-o/dyld.h>
#include <mach-o/dyld_images.h>
#include <mach-o/fat.h>
#include <mach-o/getsect.h>
#include <mach-o/loader.h>
#include <mach-o/nlist.h>
#include <malloc/malloc.h>
#include <net/if_dl.h>
#include <objc/message.h>
#include <objc/runtime.h>
#include <os/lock.h>
#include <sys/acl.h>
#include <sys/attr.h>
#include <sys/clonefile.h>
#include <sys/event.h>
#include <sys/sysctl.h>
#include <uuid/uuid.h>
#include <xlocale.h>
#include <xpc/xpc.h>

#include "libsystem_internals.h"
#include "runtime.h"
