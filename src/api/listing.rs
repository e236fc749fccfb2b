//! Reads collections one object at a time, so that memory follows what is kept and not what the server sends.

use std::io::BufReader;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::call::Call;
use super::client::{Api, ApiError, learn_from};
use super::resource::{Resource, Target};
use crate::object::settings::remove;
use crate::object::text_at;

const PAGE_WITHIN: Duration = Duration::from_secs(60);

/// Makes of an object what is to be kept, if anything. It runs off the runtime's thread.
pub type Reduce<T> = Arc<dyn Fn(Value) -> Option<T> + Send + Sync>;

/// Drops what no case looks at.
pub fn as_cases_see_it(mut object: Value) -> Value {
    remove(&mut object, "/metadata", &["managedFields"]);
    object
}

/// Drops all but the type, the identity and the owners.
pub fn as_an_outline(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| ["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    }
    remove(&mut object, "/metadata", &["managedFields", "annotations", "labels"]);
    object
}

/// One page of a list, as it is being read.
struct Page<T> {
    resource: Resource,
    reduce: Reduce<T>,
    kept: Vec<T>,
    metadata: Value,
}

impl<'de, T> DeserializeSeed<'de> for &mut Page<T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

/// It is given the page as a map, and then its items as a list or as null.
impl<'de, T> Visitor<'de> for &mut Page<T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of objects")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut page: A) -> Result<(), A::Error> {
        while let Some(key) = page.next_key::<String>()? {
            match key.as_str() {
                "items" => page.next_value_seed(&mut *self)?,
                "metadata" => self.metadata = page.next_value()?,
                _ => drop(page.next_value::<Value>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(mut fields) = items.next_element::<serde_json::Map<_, _>>()? {
            fields.insert("apiVersion".into(), self.resource.api_version().into());
            fields.insert("kind".into(), self.resource.kind.as_str().into());
            let object = fields.into();
            learn_from(&object);
            self.kept.extend((self.reduce)(object));
        }
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

impl Api {
    async fn page<T: Send + 'static>(&self, call: Call, mut page: Page<T>) -> Result<Page<T>, ApiError> {
        let api = self.clone();
        let exchange = async move {
            let body = api.open(call).await?.into_data_stream().map_err(io::Error::other);
            let body = body.take_until(tokio::time::sleep(PAGE_WITHIN)).boxed();
            let reader = BufReader::with_capacity(1 << 16, SyncIoBridge::new(StreamReader::new(body)));
            let read = move || page.deserialize(&mut serde_json::Deserializer::from_reader(reader)).ok().map(|()| page);
            // The decoder's own error could quote the reply.
            tokio::task::spawn_blocking(read).await.ok().flatten().ok_or_else(|| {
                api.forget_connections();
                ApiError::Unreachable("a list was cut short, or is not JSON".into())
            })
        };
        self.runtime().spawn(exchange).await.map_err(|error| ApiError::Unreachable(error.to_string()))?
    }

    /// What `reduce` keeps of a collection, and the resourceVersion to watch from.
    pub async fn list<T: Send + 'static>(
        &self,
        resource: &Resource,
        call: Call,
        reduce: Reduce<T>,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut kept = Vec::new();
        let mut next = String::new();
        loop {
            let call = call.clone().query("limit", "250").query("continue", &next);
            let empty =
                || Page { resource: resource.clone(), reduce: reduce.clone(), kept: Vec::new(), metadata: Value::Null };
            let page = self.through_outage(|| self.page(call.clone(), empty())).await?;
            kept.extend(page.kept);
            next = text_at(&page.metadata, "/continue").to_owned();
            if next.is_empty() {
                return Ok((kept, text_at(&page.metadata, "/resourceVersion").to_owned()));
            }
        }
    }

    /// What `reduce` keeps of a fresh read.
    pub async fn read_as<T: Send + 'static>(&self, target: &Target, reduce: Reduce<T>) -> Result<Vec<T>, ApiError> {
        match target.named() {
            Some(id) => Ok(self.get(&id.path()).await?.and_then(&*reduce).into_iter().collect()),
            None => Ok(self.list(&target.resource, target.list_call(), reduce).await?.0),
        }
    }

    /// A fresh read, with the owners of each field.
    pub async fn read_whole(&self, target: &Target) -> Result<Vec<Value>, ApiError> {
        self.read_as(target, Arc::new(Some)).await
    }

    /// A fresh read.
    pub async fn read(&self, target: &Target) -> Result<Vec<Value>, ApiError> {
        self.read_as(target, Arc::new(|object| Some(as_cases_see_it(object)))).await
    }

    /// The objects of a collection, each with its type and its metadata alone.
    pub async fn outlines(&self, target: &Target) -> Result<Vec<Value>, ApiError> {
        self.metadata_as(target, Arc::new(|object| Some(as_an_outline(object)))).await
    }

    /// What `reduce` keeps of the metadata of a collection's objects.
    pub async fn metadata_as<T: Send + 'static>(&self, target: &Target, reduce: Reduce<T>) -> Result<Vec<T>, ApiError> {
        Ok(self.list(&target.resource, target.list_call().metadata_only(), reduce).await?.0)
    }
}
