//! Compiles `schema/` with no `protoc`: Hadoop's messages with prost, and the control API with tonic.

use std::{env, error::Error, fmt::Write, fs, path::PathBuf};

use heck::ToShoutySnakeCase;
use prost_build::{Service, ServiceGenerator};
use prost_types::FileDescriptorSet;
use protox::prost::Message;

const HADOOP: [&str; 6] =
    ["rpc.proto", "client.proto", "admin.proto", "scheduler.proto", "container.proto", "tokens.proto"];
const CONTROL: [&str; 2] = ["node.proto", "operator.proto"];

/// A derived `Debug` would print these messages' secrets.
const SECRET_BEARING: [&str; 4] =
    [".plait.yarn.Token", ".plait.yarn.ContainerLaunchContext", ".plait.yarn.CredentialsKv", ".plait.rpc.RpcSasl"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=schema");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let hadoop = protox::compile(HADOOP, ["schema"])?;
    fs::write(out.join("hadoop.descriptors"), hadoop.encode_to_vec())?;
    fs::write(out.join("plait.yarn.numbers.rs"), field_numbers(&hadoop, "plait.yarn")?)?;
    fs::write(out.join("plait.rpc.numbers.rs"), field_numbers(&hadoop, "plait.rpc")?)?;
    prost_build::Config::new()
        .bytes(["."])
        .skip_debug(SECRET_BEARING)
        .type_attribute(".plait.yarn.Token", "#[derive(serde::Serialize, serde::Deserialize)]")
        .type_attribute(".plait.yarn.NodeId", "#[derive(PartialOrd, Ord)]")
        .type_attribute(".plait.yarn.Priority", "#[derive(PartialOrd, Ord)]")
        .type_attribute(".plait.yarn.ApplicationAttemptId", "#[derive(PartialOrd, Ord)]")
        .type_attribute(".plait.yarn.ContainerId", "#[derive(PartialOrd, Ord)]")
        .service_generator(Box::new(Calls))
        .compile_fds(hadoop)?;

    let control = protox::compile(CONTROL, ["schema"])?;
    tonic_prost_build::configure()
        .bytes(".")
        .extern_path(".plait.yarn", "crate::yarn")
        .btree_map(".plait")
        .type_attribute(".plait.operator", "#[derive(serde::Serialize, serde::Deserialize)]")
        .type_attribute(".plait.operator.ListApplicationsRequest", "#[serde(default)]")
        .compile_fds(control)?;
    Ok(())
}

/// Names each field's number, for code that walks encoded messages.
fn field_numbers(files: &FileDescriptorSet, package: &str) -> Result<String, std::fmt::Error> {
    let mut code = String::new();
    for message in files.file.iter().filter(|file| file.package() == package).flat_map(|file| &file.message_type) {
        writeln!(code, "impl {} {{", message.name())?;
        for field in &message.field {
            writeln!(code, "    pub const {}: u32 = {};", field.name().to_shouty_snake_case(), field.number())?;
        }
        writeln!(code, "}}")?;
    }
    Ok(code)
}

/// Ties each request to its protocol, method and reply.
struct Calls;

impl ServiceGenerator for Calls {
    fn generate(&mut self, service: Service, code: &mut String) {
        let protocol = match service.proto_name.as_str() {
            "ApplicationClientProtocolService" => "CLIENT",
            "ApplicationMasterProtocolService" => "SCHEDULER",
            "ContainerManagementProtocolService" => "CONTAINER",
            "ResourceManagerAdministrationProtocolService" => "ADMIN",
            "HAServiceProtocolService" => "HIGH_AVAILABILITY",
            other => panic!("{other} has no protocol name"),
        };
        for method in service.methods {
            *code += &format!(
                "impl crate::Call for {} {{
                    const PROTOCOL: &'static str = crate::protocol::{protocol};
                    const METHOD: &'static str = {:?};
                    type Reply = {};
                }}\n",
                method.input_type, method.proto_name, method.output_type
            );
        }
    }
}
