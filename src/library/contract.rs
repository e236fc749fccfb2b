//! The operator contract, for a case that holds an operator to it itself.

use serde_json::Value;

use crate::judge::Status;
use crate::judge::contract::Rule;
use crate::parse::words;

words! {
    /// A rule of the contract that one status can break.
    pub enum StatusRule {
        /// Available, Progressing and Degraded are all present.
        ConditionsPresent = "conditions-present",
        /// No condition is named Failing.
        NoFailing = "no-failing",
        /// Every condition has a lastTransitionTime.
        TransitionTime = "transition-time",
        /// Lists are lists, and each condition has one valid entry.
        WellFormed = "well-formed",
        /// relatedObjects is not empty.
        RelatedObjects = "related-objects",
        /// A version named `operator` is reported.
        OperatorVersion = "operator-version",
    }
}

impl StatusRule {
    /// What a ClusterOperator does against the rule, in words.
    pub fn complaint(self, operator: &Value) -> Option<String> {
        Rule::named(self.word())?.complaint(&Status::of(operator))
    }
}
