"""Runs notebooks in throwaway processes and judges hfdoctor's reports, through its public interface alone."""
