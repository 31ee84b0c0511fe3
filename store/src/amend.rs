//! Changing a record without losing the fields that a later version of Plait has given it.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;
use crate::backend::{Batch, Cell, Table};
use crate::store::{Tables, encode};
use crate::view::WATCHED;

impl Tables {
    /// As [`Self::change`], for a record that is edited rather than replaced.
    pub(crate) async fn amend<T: Serialize + DeserializeOwned, R>(
        &self,
        table: Table,
        key: String,
        mut decide: impl FnMut(Option<T>, &mut Batch) -> Result<R>,
    ) -> Result<R> {
        let amend = self.change(table, key, |stored: Option<T>, batch| {
            let understood = stored.as_ref().map(encode);
            let outcome = decide(stored, batch)?;
            batch.keep_unknown_fields(understood);
            Ok(outcome)
        });
        amend.await
    }
}

impl Batch {
    /// For a batch that rewrites the first cell that it expects. `understood` is that cell as this version writes it.
    pub(crate) fn keep_unknown_fields(&mut self, understood: Option<Bytes>) {
        let (Cell { table, key, value: Some(stored) }, Some(understood)) = (&self.expected[0], understood) else {
            return;
        };
        let write = self.writes.iter_mut().find(|write| write.table == *table && write.key == *key);
        let Some(new) = write.and_then(|write| write.value.as_mut()).filter(|_| *stored != understood) else { return };
        let parse = |json: &[u8]| serde_json::from_slice(json).expect("it has been read or written as JSON");
        *new = encode(&carry_over(parse(stored), &parse(&understood), parse(new)));
        if *table == WATCHED {
            let (key, value) = (key.clone(), new.clone());
            self.put_digest(key, &value);
        }
    }
}

/// `new`, with all that `stored` has and `understood` lacks.
fn carry_over(stored: Value, understood: &Value, new: Value) -> Value {
    match (stored, understood, new) {
        (stored, _, new) if *understood == new => stored,
        (Value::Object(stored), Value::Object(understood), Value::Object(mut new)) => {
            for (name, stored) in stored {
                match (understood.get(&name), new.get_mut(&name)) {
                    (Some(understood), Some(new)) => *new = carry_over(stored, understood, new.take()),
                    (None, None) => drop(new.insert(name, stored)),
                    _ => {}
                }
            }
            Value::Object(new)
        }
        (_, _, new) => new,
    }
}

#[cfg(test)]
mod tests {
    use plait_proto::site::RmAddress;
    use plait_proto::yarn::ApplicationId;
    use serde_json::json;

    use super::*;
    use crate::apps::APPS;
    use crate::view::Watched;
    use crate::{AppRecord, Claim, Evidence, Store};

    const KEY: &str = "0000000000000000007_0000000001";

    async fn stored(store: &Store, table: Table, key: &str) -> Value {
        store.tables.get(table, key.into()).await.unwrap().unwrap()
    }

    async fn written_by_a_later_version(write: impl FnOnce(&mut Batch)) -> Store {
        let (store, mut batch) = (Store::in_memory(), Batch::default());
        write(&mut batch);
        store.tables.backend.commit(batch).await.unwrap();
        store
    }

    #[tokio::test]
    async fn an_applications_unknown_fields_outlast_an_update_and_a_claim() {
        let id = ApplicationId::new(7, 1);
        let later = json!({"id": id, "home": "a", "created_ms": 7, "novel": [1], "placement": {"route": "novel"},
            "senders": [4], "secondaries": {"b": {"novel": 2}, "c": {"novel": 3}}});
        let epoch = json!({"began_ms": 0, "lineage": null, "settles_ms": null, "novel": 5});
        let store = written_by_a_later_version(|batch| {
            batch.put(APPS, KEY.into(), &later);
            batch.put(Table("meta"), "epoch".into(), &epoch);
        });
        let store = store.await;

        let update = store.update_app(id, |record| {
            record.secondaries.retain(|name, _| name.as_str() == "b");
            record.secondaries.values_mut().for_each(|secondary| secondary.end());
        });
        update.await.unwrap();
        let unsend = |record: Option<AppRecord>| Some(AppRecord { senders: Vec::new(), ..record? });
        assert!(matches!(store.claim(id, Evidence::default(), unsend).await, Ok(Claim::Stands(_))));

        let now = stored(&store, APPS, KEY).await;
        assert_eq!((&now["novel"], &now["placement"]), (&later["novel"], &later["placement"]));
        assert_eq!(now["secondaries"], json!({"b": {"opened_ms": 0, "token": null, "ended": true, "novel": 2}}));
        assert_eq!(now.get("senders"), None);
    }

    #[tokio::test]
    async fn a_members_unknown_fields_outlast_a_cordon() {
        let (id, mut rm) = ("a".parse().unwrap(), json!(RmAddress::on_host("rm")));
        rm["novel"] = 1.into();
        let (key, later) = (Watched::Member("a".parse().unwrap()), json!({"id": "a", "rms": [rm], "novel": 2}));
        let store = written_by_a_later_version(|batch| batch.put_watched(&key, &later)).await;

        store.cordon(&id, "new disks", "ada").await.unwrap();

        let now = stored(&store, WATCHED, "member/a").await;
        assert_eq!((&now["rms"], &now["novel"]), (&later["rms"], &later["novel"]));
        assert!(store.watch().await.unwrap().current().members[&id].cordon.is_some());
    }
}
