//! What an operator can read and prove: profiles, the self-test, and the audit command.
