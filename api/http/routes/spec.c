/* The API's specification as JSON, which the build makes from openapi.yaml. */
#include "api/http/route.h"
#include "base/assets.h"

extern const struct asset json_spec_assets[];

static int get_json_spec(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_bytes(request, 200, "application/json", asset_bytes(&json_spec_assets[0]));
}

static const struct route routes[] = {
    {"GET", "/openapi.json", ACCESS_PUBLIC, get_json_spec},
};
ROUTES(routes, native_protocol);
