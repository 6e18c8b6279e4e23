#include "sessions/locate.h"

#include "base/codec.h"
#include "store/ports.h"
#include "store/store.h"

int sessions_locate(__attribute__((unused)) const char *id,
                    __attribute__((unused)) struct peer *ret,
                    __attribute__((unused)) struct error *err)
{
    return 0;
}

int sessions_locate_port(const char *label, struct peer *ret, struct error *err)
{
    if (!store_is_shared())
        return 0;
    char digest[SHA256_HEX_SIZE];
    struct port_record record;
    sha256_hex(bytes_of(label), digest);
    int r = store_ports_find(digest, &record, err);
    return r <= 0 ? r : sessions_locate(record.session_id, ret, err);
}
