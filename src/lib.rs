pub mod case;
pub mod cluster;
pub mod judge;
pub mod lab;
pub mod record;
pub mod redact;
pub mod text;
