/* Calls that are newer than every packaged header, as AMD's source declares them. */
#pragma once

hsa_status_t hsa_ext_sampler_create_v2(hsa_agent_t agent, const void *descriptor, hsa_ext_sampler_t *sampler);
