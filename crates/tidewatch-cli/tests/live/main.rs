//! Tests of live jobs: the real binary, on real servers. Those that need a server run under `services/run test`.

mod alerts;
mod broker;
mod cases;
mod chaos;
mod cluster;
mod cluster_chaos;
mod connections;
mod debezium;
mod deploy;
mod editing;
mod following;
mod history;
mod http;
mod job_files;
mod kafka_input;
mod kafka_json;
mod kafka_rights;
mod listening;
mod looking;
mod lost_messages;
mod manual;
mod object_store;
mod oidc;
mod one_series;
mod outputs;
mod page;
mod postgres_input;
mod producers;
mod relay;
mod release;
mod rotated_input;
mod rotation;
mod rule_language;
mod running;
mod scenarios;
mod schemas;
mod shop;
mod stand_ins;
#[allow(dead_code)]
#[path = "../cli/support.rs"]
mod support;
mod webhooks;
