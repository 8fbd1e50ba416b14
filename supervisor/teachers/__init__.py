"""Planning, training, validation, adoption and distillation of teachers.

`teach.teach_tasks` is the entry point. For each teacher, `scheduler` runs these steps:

1. `training_queue` and `planning` choose the *primary task*, whose grant the teacher is trained on; the *sharing
   tasks*, which it may also serve; and the *parent*, a stored teacher that training continues from.
2. `recipes` trains the teacher, and `checkpoints` stores it in case of an interruption.
3. `validation` scores it, the stored teachers and each task's student on held-out texts.
4. `selection` holds the adoption rule, which decides the winner for each task.
5. `adoption` commits the result: this is where a task adopts a teacher.

`distillation` then stores soft labels for the students. Outside `teach`, `reuse` lets a new task adopt a stored teacher
during `learn`, by the same rule.
"""
