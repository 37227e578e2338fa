"""The code behind the public `hfdoctor` name. docs/architecture.md describes the layers."""
