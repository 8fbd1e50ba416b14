"""Static checks of rules and facts, and the runner of rules' test cases."""
