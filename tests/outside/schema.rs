//! Our lean `.proto` files, held against the schema inside Hadoop's jars.
//!
//! Our `Foo` is their `FooProto`, wherever it is nested. Names may differ in case and underscores.

use plait_harness::hadoop_schema;
use plait_proto::HADOOP_DESCRIPTORS;
use prost::Message;
use prost_reflect::{Cardinality, DescriptorPool, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};
use prost_types::{
    FieldDescriptorProto, FileDescriptorSet,
    field_descriptor_proto::{Label, Type},
};

fn same_name(ours: &str, theirs: &str) -> bool {
    let plain = |name: &str| name.trim_end_matches("Proto").replace('_', "").to_lowercase();
    plain(ours) == plain(theirs)
}

fn same_type(ours: &Kind, theirs: &Kind) -> bool {
    match (ours, theirs) {
        (Kind::Bytes, Kind::Message(_)) => true,
        (Kind::Message(ours), Kind::Message(theirs)) => same_name(ours.name(), theirs.name()),
        (Kind::Enum(ours), Kind::Enum(theirs)) => same_name(ours.name(), theirs.name()),
        _ => ours == theirs,
    }
}

fn field_fault(ours: &FieldDescriptor, theirs: &MessageDescriptor) -> Option<String> {
    let Some(theirs) = theirs.get_field(ours.number()) else {
        return Some(format!("Hadoop has no field {}", ours.number()));
    };
    let cardinalities = (ours.cardinality(), theirs.cardinality());
    let has_default = !matches!(theirs.kind(), Kind::Message(_));
    if !same_name(ours.name(), theirs.name()) {
        Some(format!("Hadoop's name is {}", theirs.name()))
    } else if !same_type(&ours.kind(), &theirs.kind()) {
        Some(format!("Hadoop's type is {:?}", theirs.kind()))
    } else if cardinalities.0 != cardinalities.1 && cardinalities != (Cardinality::Required, Cardinality::Optional) {
        Some(format!("Hadoop's field is {:?}", theirs.cardinality()))
    } else if has_default && ours.default_value() != theirs.default_value() {
        Some(format!("Hadoop's default is {:?}", theirs.default_value()))
    } else {
        None
    }
}

fn message_faults(ours: &MessageDescriptor, theirs: &MessageDescriptor) -> Vec<String> {
    ours.fields().filter_map(|field| Some(format!("{}: {}", field.full_name(), field_fault(&field, theirs)?))).collect()
}

fn enum_faults(ours: &EnumDescriptor, theirs: &EnumDescriptor) -> Vec<String> {
    (ours.values())
        .filter(|value| !theirs.get_value(value.number()).is_some_and(|their| same_name(value.name(), their.name())))
        .map(|value| format!("{}: Hadoop has no {} = {}", ours.full_name(), value.name(), value.number()))
        .collect()
}

/// Hadoop uses a few names twice, so ours is held against the namesake that fits it best.
fn best_fit(name: &str, namesakes: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    namesakes.min_by_key(Vec::len).unwrap_or_else(|| vec![format!("{name}: Hadoop has nothing of that name")])
}

fn faults(ours: &DescriptorPool) -> Vec<String> {
    let hadoop = hadoop_schema();
    let messages = ours.all_messages().flat_map(|ours| {
        let namesakes = hadoop.all_messages().filter(|theirs| same_name(ours.name(), theirs.name()));
        best_fit(ours.full_name(), namesakes.map(|theirs| message_faults(&ours, &theirs)))
    });
    let enums = ours.all_enums().flat_map(|ours| {
        let namesakes = hadoop.all_enums().filter(|theirs| same_name(ours.name(), theirs.name()));
        best_fit(ours.full_name(), namesakes.map(|theirs| enum_faults(&ours, &theirs)))
    });
    let calls = ours.services().flat_map(|service| service.methods().collect::<Vec<_>>()).filter(|ours| {
        let service = hadoop.services().find(|theirs| theirs.name() == ours.parent_service().name());
        // A method's name goes on the wire, so it must be exact.
        let theirs = service.and_then(|service| service.methods().find(|theirs| theirs.name() == ours.name()));
        !theirs.is_some_and(|theirs| {
            same_name(ours.input().name(), theirs.input().name())
                && same_name(ours.output().name(), theirs.output().name())
        })
    });
    messages.chain(enums).chain(calls.map(|call| format!("{}: Hadoop has no such call", call.full_name()))).collect()
}

#[test]
fn every_message_enum_and_call_matches_hadoops_jars() {
    let faults = faults(&DescriptorPool::decode(HADOOP_DESCRIPTORS).unwrap());
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_wrong_number_name_type_label_or_default_is_caught() {
    let slips: [fn(&mut FieldDescriptorProto); 5] = [
        |field| field.number = Some(99),
        |field| field.name = Some("sequence".into()),
        |field| field.set_type(Type::Sint32),
        |field| field.set_label(Label::Repeated),
        |field| field.default_value = Some("7".into()),
    ];
    for slip in slips {
        let mut ours = FileDescriptorSet::decode(HADOOP_DESCRIPTORS).unwrap();
        let mut messages = ours.file.iter_mut().flat_map(|file| &mut file.message_type);
        slip(&mut messages.find(|message| message.name() == "ApplicationId").unwrap().field[0]);

        let faults = faults(&DescriptorPool::from_file_descriptor_set(ours).unwrap());

        assert!(faults.iter().any(|fault| fault.starts_with("plait.yarn.ApplicationId.")), "{faults:?}");
    }
}
