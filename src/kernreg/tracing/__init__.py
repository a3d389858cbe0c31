"""Run an unchanged program, and trace its GPU work from outside."""
