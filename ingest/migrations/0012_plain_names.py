from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ingest", "0011_cause_counts")]

    operations = [
        migrations.RenameModel("Tally", "CounterDelta"),
        migrations.RenameModel("Decision", "OperatorDecision"),
    ]
