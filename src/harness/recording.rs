//! The far end of a run's log: a thread that redacts each event, stores it, adds it up and shows it.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::artifacts::{TIMELINE, write_reports};
use crate::record::{Entry, Event, Fold, Header, Log, Results};
use crate::report::console::Console;

enum Message {
    Entry(Box<Entry>),
    Report(oneshot::Sender<(Results, Result<()>)>),
}

pub struct Recording {
    pub log: Log,
    sender: mpsc::Sender<Message>,
}

struct Recorder {
    timeline: Option<(PathBuf, BufWriter<File>)>,
    failure: Option<std::io::Error>,
    fold: Fold,
    console: Option<Console>,
    baseline: Option<Results>,
}

impl Recording {
    /// Without a `folder`, nothing is stored.
    pub fn start(
        header: Header,
        folder: Option<&Path>,
        console: Option<Console>,
        baseline: Option<Results>,
    ) -> Result<Self> {
        let open = |folder: &Path| {
            File::create(folder.join(TIMELINE))
                .map(|file| (folder.to_owned(), BufWriter::new(file)))
                .with_context(|| format!("cannot write to {}", folder.display()))
        };
        let mut recorder = Recorder {
            timeline: folder.map(open).transpose()?,
            failure: None,
            fold: Fold::default(),
            console,
            baseline,
        };
        let (sender, messages) = mpsc::channel();
        std::thread::Builder::new().name("record".into()).spawn(move || {
            while let Ok(first) = messages.recv() {
                [first].into_iter().chain(messages.try_iter()).for_each(|message| recorder.take(message));
                recorder.store(BufWriter::flush);
            }
        })?;
        let entries = sender.clone();
        let log = Log::new(move |entry| drop(entries.send(Message::Entry(Box::new(entry)))));
        log.emit(Event::RunStarted(Box::new(header)));
        Ok(Self { log, sender })
    }

    /// Writes the reports of everything so far. The second part says whether all was stored.
    pub async fn report(&self) -> (Results, Result<()>) {
        let (reply, answer) = oneshot::channel();
        self.sender.send(Message::Report(reply)).ok();
        answer.await.unwrap_or_else(|_| (Results::default(), Err(anyhow::anyhow!("the record was lost"))))
    }
}

impl Recorder {
    fn store(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>) {
        if let Some(Err(error)) = self.timeline.as_mut().map(|(_, file)| write(file)) {
            self.failure = Some(error);
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Entry(mut entry) => {
                entry.event.make_presentable();
                self.store(|file| {
                    serde_json::to_writer(&mut *file, &entry).map_err(Into::into).and_then(|()| file.write_all(b"\n"))
                });
                self.fold.take(&entry);
                self.console.iter_mut().for_each(|console| console.show(&entry, &self.fold));
            }
            Message::Report(reply) => {
                self.store(BufWriter::flush);
                let mut results = self.fold.results();
                self.baseline.iter().for_each(|baseline| results.compare_with(baseline));
                let written = self
                    .timeline
                    .as_ref()
                    .map_or(Ok(()), |(folder, _)| write_reports(folder, &results, self.fold.lanes()));
                let complete = self
                    .failure
                    .as_ref()
                    .map_or(Ok(()), |error| Err(anyhow::anyhow!("cannot write {TIMELINE}: {error}")));
                reply.send((results, written.and(complete))).ok();
            }
        }
    }
}
